"""Writes down the claims that a decision reads, and the rule instances that can reach them."""

from collections.abc import Iterator
from typing import NamedTuple

from guard.claims.index import ClaimIndex
from guard.claims.spellings import Spellings
from guard.claims.vocabulary import Atom, Ground
from guard.claims.walk import Reach, Walk
from guard.claims.withholding import awaits_contrary, borrows_denial
from guard.claims.world import Support, World
from guard.common.allowance import Allowance
from guard.common.lazy import fresh, lazy
from guard.common.wording import spell
from guard.conditions import nodes
from guard.conditions.nodes import Direction
from guard.engine.case import Case
from guard.engine.encode.table import FactTable


class Spelt(NamedTuple):
    """What a condition gets for a claim, once its spelling has been looked at."""

    ground: Ground
    """The literal to read: the one that was asked for, or a respelling that stops the call."""
    doubt: str | None = None
    """Why it is unknown, whatever is claimed of that literal."""
    is_absent: bool = False
    """Whether it is false, whatever is claimed of that literal."""


class Evidence(Allowance):
    doing = "following the rules"

    def __init__(self, case: Case) -> None:
        self._case, self._world = case, case.world
        super().__init__(case.limits.walking_steps)
        self._supports: dict[Atom, Support] = {}

    _reaches = fresh(dict[Atom, Reach])
    _entered = fresh(dict[FactTable, set[Atom]])

    @lazy
    def _spellings(self) -> Spellings:
        return Spellings(self._world, self.spend)

    def support(self, atom: Atom) -> Support:
        if (support := self._supports.get(atom)) is None:
            support = self._supports[atom] = self._world.support(atom)
        return support

    def enter(self, table: FactTable, root: Ground) -> int:
        """The number of an atom that a condition reads, with all that bears on it written down."""
        world, atom = self._world, root.atom
        number = self._number(table, root)
        is_derived, is_misshapen = atom[0] in world.rules.derived, world.is_misshapen(atom[0])
        is_unasserted = not self.support(atom).signs
        if not (is_derived or is_misshapen or is_unasserted or world.notes):
            return number
        entered = self._entered.setdefault(table, set())
        if atom in entered:
            return number
        entered.add(atom)
        is_unaskable = is_derived and self._enter_instances(table, root)
        # A note stands in for claims that the record of a decision doesn't hold.
        for doubt, found in {
            "malformed": is_misshapen,
            "unaskable": is_unaskable,
            "unsound": (is_derived or is_unasserted) and world.is_unsound(atom),
            "respelt": False,
            "near_miss": is_unasserted and self._near_miss(root),
        }.items():
            if found or (atom, doubt) in world.notes:
                table.found.append(("doubt", number, doubt))
                table.doubts[atom, doubt] = found if type(found) is str else ""
        return number

    def spelt(self, root: Ground, node: nodes.Claim, as_value: bool) -> Spelt | None:
        """None if the literal is to be read just as it stands."""
        world, direction, support = self._world, node.direction, self.support(root.atom)
        is_derived = root.atom[0] in world.rules.derived
        if support.spelling == root.arguments and "positive" in support.signs and not is_derived:
            return None
        if (
            is_derived
            and world.vocabulary.signed
            and awaits_contrary(world, root, self._reach(root), self._spellings)
        ):
            return Spelt(root, "withheld")
        if direction in (Direction.STOPS, Direction.EITHER) and not as_value:
            other = self._spellings.respelt(root)
            if other and other is not root and direction is Direction.STOPS:
                return Spelt(other)
            if other or (root.atom, "other_spelling") in world.notes:
                return Spelt(root, "other_spelling")
        if not node.from_call:
            return None
        reach = self._reach(root) if is_derived else None
        if (
            reach
            and world.vocabulary.signed
            and borrows_denial(world, root, reach, self._spellings)
        ):
            return Spelt(root, "other_case")
        misspelt = self._spellings.misspelt(root, node.from_call, reach)
        if not as_value:
            stops = {Direction.GRANTS: "negative", Direction.STOPS: "positive"}
            misspelt -= {"value", stops.get(direction or Direction.EXACT)}
        if not misspelt:
            return None
        if node.absence_counts and not self._may_be_unheard(root.atom):
            is_opted_out = direction is Direction.EXACT and "positive" in misspelt
            if is_opted_out or not self._spellings.holds(root, True, doubts=True):
                return Spelt(root, is_absent=True)
        return Spelt(root, "other_case")

    def enter_doubt(self, table: FactTable, root: Ground, doubt: str) -> int:
        """Like `enter`, for a literal that is claimed, but not in the spelling that is needed."""
        world, atom, number = self._world, root.atom, self.enter(table, root)
        table.doubts[atom, doubt] = ""
        if atom[0] in world.vocabulary.routed and (state := world.route_state(atom)):
            table.found.append(("doubt", number, state))
        return number

    def enter_own_conflicts(self, table: FactTable) -> None:
        for layer in self._world.layers:
            # Without rules, it takes two claims about one atom.
            if layer.is_hosts and (layer.has_repeats or self._world.rules.derived):
                for ground in sorted(self._contested(layer), key=lambda each: each.atom):
                    table.found.append(("own", self.enter(table, ground)))

    def _may_be_unheard(self, atom: Atom) -> bool:
        """Whether a claim that bears on it could be unasked for, withheld or passed over."""
        world = self._world
        beneath = world.rules.beneath(atom[0])
        is_unasked = (atom, "answered") not in world.notes and beneath & world.vocabulary.routed
        is_passed_over = world.is_unsound(atom) or world.is_misshapen(atom[0])
        return bool(is_unasked or beneath & world.vocabulary.signed or is_passed_over)

    def _near_miss(self, root: Ground) -> str | None:
        if any(layer.strangers and layer.is_hosts for layer in self._world.layers):
            return self._spellings.near_miss(root, self._requests_own)
        return None

    @lazy
    def _requests_own(self) -> set[str]:
        """The predicates that the request's own conditions and rules name, and so mean."""
        call, rules = self._case.call, self._world.rules
        parts = (
            part for c in (call.conditions if call else ()) for part in nodes.descendants(c.node)
        )
        named = {part.predicate for part in parts if isinstance(part, nodes.Claim)}
        return named.union(*map(rules.beneath, rules.derived))

    def _reach(self, root: Ground) -> Reach:
        if (reach := self._reaches.get(root.atom)) is None:
            reach = self._reaches[root.atom] = Walk(self._world, self.spend).reach(root)
        return reach

    def _contested(self, layer: ClaimIndex) -> Iterator[Ground]:
        """The atoms over which one layer's claims alone could conflict."""
        world = self._world
        alone = World(world.vocabulary, world.rules, [layer], world.now, user=world.user)
        two_signed = set(world.rules.two_signed)
        for atom, claims in layer.by_atom.items():
            if len(claims) > 1:
                support = alone.support(atom)
                if len(support.signs) > 1 or len(support.values) > 1:
                    yield Ground(atom, min((each.arguments for each in claims), key=spell))
            if atom[0] in world.rules.derived and any(
                world.rules.concluding(atom[0], claim.polarity == "-") for claim in claims
            ):
                two_signed.add(atom[0])
        for predicate in two_signed:
            walk, arity = Walk(alone, self.spend, doubts=False), world.rules.arity(predicate)
            denied = walk.everything(predicate, False, arity)
            affirmed = walk.everything(predicate, True, arity) if denied else set()
            yield from (Ground(atom, atom[1]) for atom in denied & affirmed)

    def _enter_instances(self, table: FactTable, root: Ground) -> bool:
        table.reaches.append(reach := self._reach(root))
        facts = table.found
        for instance in reach.instances:
            if instance in table.instances:
                continue
            number = table.instances[instance] = len(table.instances)
            rule = instance.rule
            conclusion = table.atoms[instance.conclusion]
            facts.append(("instance", number, conclusion, _sign(rule.conclusion.positive)))
            facts.append(("premises", number, len(rule.premises)))
            for at, (premise, atom) in enumerate(
                zip(rule.premises, instance.premises, strict=True)
            ):
                ground = reach.routed.get(atom) or Ground(atom, atom[1])
                known_as = self._number(table, ground)
                facts.append(("premise", number, at, known_as, _sign(premise.positive)))
        return reach.unaskable

    def _number(self, table: FactTable, ground: Ground) -> int:
        if (number := table.atoms.get(ground.atom)) is not None:
            return number
        number = table.atoms[ground.atom] = len(table.grounds)
        table.grounds.append(ground)
        support = self.support(ground.atom)
        for sign in support.signs:
            table.found.append(("asserted", number, sign))
        if len(support.values) > 1:
            table.found.append(("two_values", number))
        for doubt in support.doubts:
            table.found.append(("doubt", number, doubt))
        return number


def _sign(positive: bool) -> str:
    return "positive" if positive else "negative"
