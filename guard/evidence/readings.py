"""How a call's conditions read claims, which decides how a route is asked for them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from guard.claims.vocabulary import Ground
from guard.claims.walk import Walk
from guard.common.allowance import Allowance
from guard.conditions import nodes
from guard.conditions.matching import LOOSE
from guard.engine.evaluation import Evaluation

GRANTING = {(False, True)}


def uses_in(evaluation: Evaluation) -> dict[str, set[tuple[bool, bool]]]:
    """For each reading of a predicate: whether its claim may stop the call, and may grant it."""
    uses = defaultdict(set)
    for _, condition, *_ in evaluation.table.conditions.values():
        for predicate, direction in _claims_in(condition.node):
            for name in evaluation.case.world.rules.beneath(predicate):
                # A premise may be negative.
                only_stops = direction is nodes.Direction.STOPS and name == predicate
                uses[name].add((direction in LOOSE, not only_stops))
    return uses


def spellings_in(evaluation: Evaluation) -> Iterator[Ground]:
    """Each spelling of each literal that is read, directly or through rules."""
    case = evaluation.case
    steps = Allowance(case.limits.walking_steps)
    for atom, spellings in evaluation.table.spellings.items():
        for arguments in spellings:
            yield (ground := Ground(atom, arguments))
            if atom[0] in case.world.rules.derived:
                yield from Walk(case.world, steps.spend).reach(ground).routed.values()


@lru_cache(maxsize=1024)
def _claims_in(root: nodes.Node) -> set[tuple[str, nodes.Direction | None]]:
    return {
        (e.predicate, e.direction) for e in nodes.descendants(root) if isinstance(e, nodes.Claim)
    }
