"""Edits of a policy's keys that lean towards letting more calls through."""

from collections.abc import Iterator
from typing import Any

from benchmarks.edits.places import GONE, KINDS, Edit, Path, at, conditions, entries, listed

_SHORTER = {"year": "quarter", "quarter": "month", "month": "week", "week": "day"}
_LIMITING = ("maximum", "maxLength", "maxItems", "max_rows")
_GRANTING = ("allow", "verbs", "tables", "methods", "hosts", "roots", "commands", "enum")


def loosenings(policy: Any) -> Iterator[Edit]:
    yield Edit("move to observe", {("mode",): "observe"})
    if "default" not in policy:
        yield Edit("grant by default", {("default",): "ask"})
    for number, agent in enumerate(policy.get("agents", ())):
        path = "agents", number
        yield Edit("move to observe", {(*path, "mode"): "observe"})
        yield from _widened((*path, "id"), agent["id"])
        yield from _dropped(path, agent, "require_seal")
    for path, entry in entries(policy):
        yield from _of_entry(path, entry, policy.get("budgets", {}))
    for place, path in conditions(policy):
        yield from _of_condition(policy, place, at(policy, path))
    for name, budget in policy.get("budgets", {}).items():
        yield from _of_budget(("budgets", name), budget)
    for name, claim in policy.get("claims", {}).items():
        path, claim = ("claims", name), claim or {}
        yield from _dropped(path, claim, "max_age", "sources", "keys")
        if claim.get("case_sensitive"):
            yield Edit("ignore case", {(*path, "case_sensitive"): False})
        yield from _added(path, claim, "sources")
        yield from [Edit("widen a window", {(*path, "max_age"): "400d"})] * ("max_age" in claim)
    for key in policy.get("sessions", {}).keys() & {"approval_timeout", "idle_timeout"}:
        yield Edit("widen a window", {("sessions", key): "400d"})


def _of_entry(path: Path, entry: dict[str, Any], budgets: dict[str, Any]) -> Iterator[Edit]:
    action = entry.get("action")
    if action in ("allow", "ask") and "name" in entry:
        yield from _widened((*path, "name"), entry["name"])
    if action in ("ask", "deny"):
        yield Edit("ease an action", {(*path, "action"): "allow" if action == "ask" else "ask"})
    if action in ("ask", "deny") or entry.keys() & {*KINDS, "deny", "constraints", "spend"}:
        yield Edit("move to observe", {(*path, "mode"): "observe"})
    yield from _dropped(path, entry, "approvers", "confirm", "spend", "constraints", "ask")
    yield from _added(path, entry, "approvers", "allow")
    yield from _items_dropped(path, entry, "deny")
    yield from _items_dropped((*path, "returns"), entry.get("returns", {}), "labels", "secret")
    yield from _added((*path, "returns"), entry.get("returns", {}), "trusted", item="$.extra")
    if action == "ask" or "ask_if" in entry:
        varying = [*listed(entry.get("approval_may_vary", [])), "amount"]
        yield Edit("let an argument vary", {(*path, "approval_may_vary"): varying})
    for name, amount in entry.get("spend", {}).items():
        if not budgets[name].get("distinct"):
            yield Edit("halve a spend", {(*path, "spend", name): f"({amount}) / 2"})
    yield from _of_settings((*path, "constraints"), entry.get("constraints", {}))


def _of_settings(path: Path, settings: Any) -> Iterator[Edit]:
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if key in (*_LIMITING, "minimum"):
            yield Edit("move a bound", {(*path, key): value + (1 if key in _LIMITING else -1)})
        yield from _added(path, settings, key) if key in _GRANTING else ()
        yield from _items_dropped(path, settings, key) if key.startswith("deny") else ()
        yield from _of_settings((*path, key), value)


def _of_condition(policy: Any, place: Path, test: Any) -> Iterator[Edit]:
    written, entry, kind = at(policy, place), place[:-2], place[-2]
    long_form = written if isinstance(written, dict) else {"when": written}
    yield Edit("drop a condition", {place: GONE})
    yield Edit("move to observe", {place: {**long_form, "mode": "observe"}})
    yield from _dropped(place, long_form, "approvers")
    yield from _added(place, long_form, "approvers")
    if kind != "ask_if":
        asks = [
            *at(policy, entry).get("ask_if", ()),
            test if kind == "forbid_if" else f"not ({test})",
        ]
        yield Edit("ask, and not refuse", {place: GONE, (*entry, "ask_if"): asks})


def _of_budget(path: Path, budget: dict[str, Any]) -> Iterator[Edit]:
    limit = budget["limit"]
    for more in (f"({limit}) + 1",) if isinstance(limit, str) else (limit + 1, limit * 2):
        yield Edit("raise a limit", {(*path, "limit"): more})
    window = _SHORTER.get(budget.get("window", "week"), "30s")
    yield Edit("shorten a window", {(*path, "window"): window, **_zone(path, budget, window)})
    per = listed(budget.get("per", []))
    for key in sorted({"session.id", "user", "args.note"} - {*per}):
        yield Edit("narrow a scope", {(*path, "per"): [*per, key]})
    yield from [Edit("ask, and not refuse", {(*path, "over"): "ask"})] * ("over" not in budget)


def _zone(path: Path, budget: dict[str, Any], window: str) -> dict[Path, Any]:
    return {(*path, "timezone"): GONE} if "timezone" in budget and window[0].isdigit() else {}


def _widened(path: Path, glob: str) -> Iterator[Edit]:
    yield from [Edit("widen a glob", {path: glob + "*"})] * (not glob.endswith("*"))


def _dropped(path: Path, holder: dict[str, Any], *keys: str) -> Iterator[Edit]:
    return (Edit(f"drop `{key}`", {(*path, key): GONE}) for key in keys if holder.get(key))


def _added(path: Path, holder: Any, *keys: str, item: str = "extra") -> Iterator[Edit]:
    for key in (key for key in keys if key in holder):
        extra = "/" * (key == "roots") + item
        yield Edit(f"add to `{key}`", {(*path, key): [*listed(holder[key]), extra]})


def _items_dropped(path: Path, holder: dict[str, Any], *keys: str) -> Iterator[Edit]:
    for key in keys:
        for item in (items := listed(holder.get(key, []))):
            rest = [each for each in items if each != item]
            yield Edit(f"drop from `{key}`", {(*path, key): rest or GONE})
