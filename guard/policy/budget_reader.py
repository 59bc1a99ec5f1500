"""Reads a policy's budgets."""

from collections.abc import Iterator
from decimal import Decimal
from zoneinfo import ZoneInfo

from guard.common.errors import TextError, did_you_mean
from guard.conditions import kinds
from guard.conditions.nodes import Claim, Node, descendants
from guard.conditions.zones import zone_names
from guard.policy.budgets import Budget, Pool, key_text
from guard.policy.names import Namespace
from guard.policy.source import Source
from guard.policy.spec.budgets import BudgetSpec


def read_budget(source: Source, name: str, spec: BudgetSpec, names: Namespace) -> Budget:
    def parsed(key: str) -> Iterator[Node]:
        for at, expression in enumerate(getattr(spec, key)):
            with source.reading(("budgets", name, key, at)):
                yield names.value(expression)

    per, zone = tuple(parsed("per")), None
    keys, was_keys = tuple(map(key_text, per)), tuple(map(key_text, parsed("was_per")))
    if spec.fresh and (spec.was or spec.was_per):
        message = "a budget either carries over or starts empty"
        source.report(("budgets", name, "fresh"), message, "keep `fresh`, or `was` and `was_per`")
    if was_keys and not len(keys) == len(set(keys)) == len(was_keys) == len(set(was_keys)):
        message = "`was_per` needs one expression for each of `per`"
        hint = "pots can't be split or joined; write `fresh: LABEL` to start empty"
        source.report(("budgets", name, "was_per"), message, hint)
    if spec.timezone:
        path, zones = ("budgets", name, "timezone"), zone_names()
        if not isinstance(spec.window, str):
            source.report(
                path, "a time zone goes with a window of the calendar, such as `window: day`"
            )
        elif spec.timezone.lower() in zones:
            zone = ZoneInfo(zones[spec.timezone.lower()])
        else:
            hint = did_you_mean(spec.timezone, zones.values())
            source.report(path, f"unknown time zone {spec.timezone!r}", hint)
    limit: int | Decimal | Node = 0
    with source.reading(("budgets", name, "limit")):
        limit = _read_limit(spec.limit, names) if isinstance(spec.limit, str) else spec.limit
    if isinstance(spec.distinct, str):
        with source.reading(("budgets", name, "distinct")):
            names.distinct[name] = names.counted(spec.distinct)
    return Budget(
        limit,
        per,
        spec.window,
        zone,
        asks=spec.over == "ask",
        keys=keys,
        was=spec.was,
        was_keys=was_keys or None,
        fresh=spec.fresh,
        pools=(Pool.of(name, keys, spec.fresh),),
        distinct=bool(spec.distinct),
    )


def _read_limit(text: str, names: Namespace) -> Node:
    node = names.value(text)
    for each in descendants(node):
        if isinstance(each, Claim) and not each.arguments:  # Such as `unlimited`.
            names.require_known(each.predicate)
    if (kind := kinds.kind_of(node)) not in (kinds.NUMBER, kinds.UNTOLD, kinds.ANYTHING):
        raise TextError(f"expected a number, and {node} is {kind.name}")
    return node
