"""Writes down the claims that a decision reads, and the rule instances that can reach them."""

from collections.abc import Iterator

from guard._errors import LimitError
from guard._spelling import spell
from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Atom, Ground
from guard.claims.walk import Reach, Walk
from guard.claims.world import Support, World
from guard.engine.case import Case
from guard.engine.sheet import Sheet
from worldstate_providers.spelling import plain

_ROOT_DOUBTS = ("malformed", "unaskable", "respelt")


class Evidence:
    def __init__(self, case: Case) -> None:
        self._world = case.world
        self._steps_left = self._max_steps = case.limits.walking_steps
        self._reaches: dict[Atom, Reach] = {}
        self._supports: dict[Atom, Support] = {}
        self._entered: dict[Sheet, set[Atom]] = {}

    def support(self, atom: Atom) -> Support:
        if (support := self._supports.get(atom)) is None:
            support = self._supports[atom] = self._world.support(atom)
        return support

    def enter(self, sheet: Sheet, root: Ground) -> int:
        """The number of an atom that a condition reads, with all that bears on it written down."""
        world, atom = self._world, root.atom
        number = self._number(sheet, root)
        is_derived, is_misshapen = atom[0] in world.rules.derived, world.is_misshapen(atom[0])
        is_unasserted = not self._supports[atom].signs
        if not (is_derived or is_misshapen or is_unasserted or world.notes):
            return number
        entered = self._entered.setdefault(sheet, set())
        if atom in entered:
            return number
        entered.add(atom)
        is_unaskable = is_derived and self._enter_instances(sheet, root)
        is_respelt = is_unasserted and self._is_respelt(root)
        doubts = is_misshapen, is_unaskable, is_respelt
        for doubt, found in zip(_ROOT_DOUBTS, doubts, strict=True):
            if found or (atom, doubt) in world.notes:
                sheet.facts.append(("doubt", number, doubt))
                sheet.doubts.append((atom, doubt))
        return number

    def enter_own_conflicts(self, sheet: Sheet) -> None:
        for layer in self._world.layers:
            # Without rules, it takes two claims about one atom.
            if layer.origin == "request" and (layer.has_repeats or self._world.rules.derived):
                for ground in sorted(self._contested(layer), key=lambda each: each.atom):
                    sheet.facts.append(("own", self.enter(sheet, ground)))

    def _is_respelt(self, root: Ground) -> bool:
        """Whether it is claimed in a plainer spelling, as `"eve "` may be in `blocked("eve")`."""
        world, predicate = self._world, root.atom[0]
        keys = [
            key.strip() if world.vocabulary.is_exact(predicate, at) else plain(key)
            for at, key in enumerate(root.atom[1])
        ]
        if (atom := world.vocabulary.atom(predicate, keys)) == root.atom:
            return False
        if predicate in world.rules.derived:
            walk = Walk(world, self._spend, doubts=False)
            if walk.reach(Ground(atom, keys)).instances:
                return True
        return any(
            claim.status == "verified" and claim.polarity == "+" for _, claim in world.claims(atom)
        )

    def _contested(self, layer: ClaimIndex) -> Iterator[Ground]:
        """The atoms over which one layer's claims alone could conflict."""
        world = self._world
        alone = World(world.vocabulary, world.rules, [layer], world.now)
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
            walk, arity = Walk(alone, self._spend, doubts=False), world.rules.arity(predicate)
            denied = walk.everything(predicate, False, arity)
            affirmed = walk.everything(predicate, True, arity) if denied else set()
            yield from (Ground(atom, atom[1]) for atom in denied & affirmed)

    def _enter_instances(self, sheet: Sheet, root: Ground) -> bool:
        if (reach := self._reaches.get(root.atom)) is None:
            reach = self._reaches[root.atom] = Walk(self._world, self._spend).reach(root)
        sheet.reaches.append(reach)
        facts = sheet.facts
        for instance in reach.instances:
            if instance in sheet.instances:
                continue
            number = sheet.instances[instance] = len(sheet.instances)
            rule = instance.rule
            conclusion = sheet.atoms[instance.conclusion]
            facts.append(("instance", number, conclusion, _sign(rule.conclusion.positive)))
            facts.append(("premises", number, len(rule.premises)))
            for at, (premise, atom) in enumerate(
                zip(rule.premises, instance.premises, strict=True)
            ):
                ground = reach.routed.get(atom) or Ground(atom, atom[1])
                known_as = self._number(sheet, ground)
                facts.append(("premise", number, at, known_as, _sign(premise.positive)))
        return reach.unaskable

    def _number(self, sheet: Sheet, ground: Ground) -> int:
        if (number := sheet.atoms.get(ground.atom)) is not None:
            return number
        number = sheet.atoms[ground.atom] = len(sheet.grounds)
        sheet.grounds.append(ground)
        signs, values, doubts = self.support(ground.atom)
        for sign in signs:
            sheet.facts.append(("asserted", number, sign))
        if len(values) > 1:
            sheet.facts.append(("two_values", number))
        for doubt in doubts:
            sheet.facts.append(("doubt", number, doubt))
        return number

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise LimitError(f"following the rules takes more than {self._max_steps} steps")


def _sign(positive: bool) -> str:
    return "positive" if positive else "negative"
