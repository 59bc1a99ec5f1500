"""Says what the solver's numbers stand for, in the policy author's words."""

from collections.abc import Iterator
from itertools import islice

from guard.common.errors import LimitError
from guard.common.lazy import lazy
from guard.common.wording import brief, spell, spell_literal
from guard.conditions import nodes
from guard.conditions.compiler import COMPILER
from guard.conditions.context import Context, Variables
from guard.conditions.logic import CONNECTIVES
from guard.conditions.nodes import Node
from guard.conditions.values import Unknown
from guard.engine.encode.measure import Measurer
from guard.engine.encode.scope import glob_subjects
from guard.engine.encode.table import FactTable, Note, Read
from guard.engine.evaluation import Evaluation
from guard.engine.explain.derivation import Derivation, derivation_of
from guard.policy.plan import record_key

_MOST_VALUES = 8
_DOUBTS = {
    "unasked": "its evidence route was not asked",
    "unavailable": "its evidence route failed",
    "strayed": "its evidence route answered for other literals",
    "respelt": "it is claimed only in another spelling of its arguments",
    "other_spelling": "it is claimed in another spelling of its arguments",
    "other_case": "it is claimed only with its arguments in another case",
    "near_miss": "the request has a claim whose predicate may be a slip for it",
    "unaskable": "a rule needs a routed claim whose arguments nothing fills in",
    "unsound": "a token's claim is not signed by one of its predicate's `keys`",
    "withheld": "a signed claim that nobody has brought or denied could contradict it",
    "unsigned": "only a signed claim or a signed denial settles it",
    "malformed": "a claim that bears on it has the wrong number of arguments",
}
_OPENED = (nodes.Operation, nodes.Minus, nodes.Choice)


class Explainer:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.case, self.table = evaluation.case, evaluation.table
        self._values: dict[int, dict[str, str]] = {}

    @lazy
    def derivation(self) -> Derivation:
        return derivation_of(self.evaluation.answer)

    def literal(self, atom: int, positive: bool = True) -> str:
        return self.case.world.vocabulary.write(self.table.grounds[atom], positive)

    def folded_literal(self, atom: int) -> str:
        """The one spelling that all the spellings of a claim share."""
        predicate, arguments = self.table.grounds[atom].atom
        return spell_literal(predicate, map(spell, arguments))

    def written(self, read: Read) -> str:
        return self.case.world.vocabulary.write(read.ground, not read.node.negated)

    def node(self, number: int) -> str:
        """A node as written; a claim, with its arguments filled in."""
        note = self.table.note(number)
        if note.claim:
            return self.case.world.vocabulary.write(note.claim.ground)
        if isinstance(note.node, nodes.Not) and isinstance(note.node.operand, nodes.Claim):
            is_recorded = self.is_recorded(number)
            return str(note.node) if is_recorded else f"not {self.node(number + 1)}"
        return str(note.node)

    def is_recorded(self, node: int) -> bool:
        return (
            node in self.table.conditions and self.table.conditions[node].key in self.case.recorded
        )

    @lazy
    def lacking(self) -> dict[int, dict[int, list[Read]]]:
        """For each condition, the atoms that it lacks and the places at which it read them."""
        by_node: dict[tuple[int, int], set[int]] = {}
        for condition, node, atom in self.evaluation.model.get("missing", ()):
            by_node.setdefault((condition, node), set()).add(atom)
        found: dict[int, dict[int, list[Read]]] = {}
        for (condition, node), atoms in by_node.items():
            note = self.table.note(node)
            for read in [note.claim] if note.claim else [gap.claim for gap in note.gaps]:
                if read and (atom := self.table.atoms[read.ground.atom]) in atoms:
                    found.setdefault(condition, {}).setdefault(atom, []).append(read)
        return found

    def why_lacking(self, atom: int) -> list[str]:
        """What is wrong with the claims that were made about an atom."""
        world, key = self.case.world, self.table.grounds[atom].atom
        reasons = []
        for _, claim in world.claims(key):
            if claim.status != "verified":
                reasons.append(f"a claim is {claim.status}, not verified")
            elif flaw := world.flaw(key[0], claim):
                reasons.append(f"a claim {flaw}")
            elif claim.value is False:
                reasons.append('a claim has the value false; a denial has the polarity "-"')
        doubts = [
            doubt for doubt in world.support(key).doubts if doubt not in ("stale", "malformed")
        ]
        doubts += [doubt for other, doubt in self.table.doubts if other == key]
        for doubt in doubts:
            detail = world.notes.get((key, doubt)) or self.table.doubts.get((key, doubt))
            reasons.append(f"{_DOUBTS[doubt]}: {detail}" if detail else _DOUBTS[doubt])
        return sorted(set(reasons))

    def seal(self, number: int, code: str | None = None) -> str:
        """A seal, and what a finding with this code holds against it."""
        session, call = self.case.session, self.case.call
        assert session is not None
        assert call is not None
        said = {
            "seal_invalid": self.table.seal_flaws[number],
            "outside_seal": f"does not admit this call to {brief(call.tool)}",
            None: "is signed by a trusted key, in date and not revoked",
        }
        return f"the seal {session.seals[number]['id']} {said[code]}"

    def strings(self, entry: int) -> str:
        """What an entry's globs were matched against."""
        if record_key(entry, "globs") in self.case.recorded or self.case.call is None:
            return "the arguments (one is redacted)"
        strings = glob_subjects(self.table.entries[entry], self.case.call.arguments)
        return brief(strings[0] if len(strings) == 1 else strings) if strings else "no text"

    def values(self, node: int) -> dict[str, str]:
        """The values that a measurement compared. They are computed again, only when asked for."""
        if node not in self._values:
            note = self.table.note(node)
            found = {} if self.is_recorded(node) else self._compared(note)
            self._values[node] = dict(islice(found.items(), _MOST_VALUES))
        return self._values[node]

    def _compared(self, note: Note) -> dict[str, str]:
        assert self.case.call is not None
        if isinstance(note.node, nodes.Spend):
            _, amount, spent, limit, _ = self.table.spending[note.node]
            return {"amount": brief(amount), "spent": brief(spent), "limit": brief(limit)}
        found: dict[str, str] = {}
        self._measurer.renew()
        try:
            for node, variables in islice(_operands(self._measurer, note.node, note.variables), 50):
                value = COMPILER.value(node)(self._measurer, variables)
                # A claim's object may have fields that nothing has read.
                is_private = type(value) is dict and node.has_claim and self.case.policy.edition > 1
                if not (is_private or isinstance(value, Unknown)):
                    found.setdefault(str(node), brief(value))
        except LimitError:
            pass  # The measurement fitted the limit, but repeating its parts does not.
        return found

    @lazy
    def _measurer(self) -> Measurer:
        assert self.case.call is not None
        solver = self.evaluation.solver
        return Measurer(self.case, self.case.call, FactTable(), solver, self.table.atoms)


def _operands(
    context: Context, node: Node, variables: Variables
) -> Iterator[tuple[Node, Variables]]:
    """The expressions whose values explain a test."""
    if isinstance(node, nodes.Quantifier):
        test = COMPILER.truth(node.element)
        for row in COMPILER.rows(node)(context, variables):
            if not isinstance(row, Unknown) and test(context, row) is (not node.needs_all):
                names = (name for loop in node.loops for name in loop.names)
                yield from ((nodes.Variable(name), row) for name in names)
                yield from _operands(context, node.element, row)
                return
        parts = _terms(node.loops[0].items)
    elif isinstance(node, CONNECTIVES):
        for child in node.children():
            yield from _operands(context, child, variables)
        return
    elif isinstance(
        node,
        (
            nodes.Operation,
            nodes.Function,
            nodes.Method,
            nodes.Provenance,
            nodes.History,
            nodes.Leaks,
        ),
    ):
        parts = [term for child in node.children() for term in _terms(child)]
    else:
        parts = _terms(node)
    yield from ((each, variables) for each in parts)


def _terms(node: Node) -> list[Node]:
    """A value, and those that arithmetic made it from."""
    if str(node) == "args" or node.is_fixed:
        return []
    inner = node.children() if isinstance(node, _OPENED) else ()
    return [node, *(term for child in inner for term in _terms(child))]
