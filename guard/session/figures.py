"""The values from evidence that an approver is shown, which may change though the call does not."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from guard.conditions import nodes
from guard.engine.encode.approvals import shown_as
from guard.engine.evaluation import Evaluation
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.findings import describe
from guard.engine.redaction import reads_argument
from guard.redaction.withheld import whole
from guard.store import Transaction

_NAMES = WeakKeyDictionary[nodes.Node, frozenset[str]]()
"""The figures of each condition, for as long as its policy lives."""


def figures(
    transaction: Transaction, evaluation: Evaluation, varying: frozenset[str] = frozenset()
) -> dict[str, str]:
    """As salted digests. Conditions that read one of the `varying` arguments are left out."""
    table, found = evaluation.table, {}
    # A command means something else in another folder, whether or not a condition says so.
    own = evaluation.case.world.own_claims()
    if folders := [each.value for each in own if each.predicate == "working_folder"]:
        found[transaction.digest("working_folder")] = transaction.digest(folders)
    explainer: Explainer | None = None
    for code, about in evaluation.model["finding"]:
        if about[0] != "condition":
            continue
        root = table.conditions[about[1]].condition.node
        if (names := _NAMES.get(root)) is None:
            names = _NAMES[root] = frozenset(_from_evidence(root))
        if not names or (varying and reads_argument(root, whole(varying))):
            continue
        explainer = explainer or Explainer(evaluation)
        for name, value in describe(explainer, code, about).values.items():
            if name in names:
                found[transaction.digest(shown_as(table, about), name)] = transaction.digest(value)
    return found


def _from_evidence(root: nodes.Node) -> Iterator[str]:
    """Not what reads the clock or history: that moves on while a person makes up their mind."""
    if isinstance(root, nodes.Spend):
        yield from ["amount"] * any(map(_reads_claim, root.amounts))
        yield from ["limit"] * (isinstance(root.limit, nodes.Node) and _reads_claim(root.limit))
        return
    for node in filter(_reads_claim, nodes.descendants(root)):
        if not any(map(_moves_on, nodes.descendants(node))):
            yield str(node)


def _reads_claim(node: nodes.Node) -> bool:
    return any(isinstance(each, nodes.Claim) for each in nodes.descendants(node))


def _moves_on(node: nodes.Node) -> bool:
    is_now = isinstance(node, nodes.CallPart) and node.name == "now"
    return is_now or isinstance(node, nodes.History)
