"""A group of recorded decisions as the steps of one case."""

import re
from collections.abc import Container, Iterator, Sequence
from datetime import datetime
from typing import Any, TypeAlias

from guard.audit.calls import call_of, is_recheck, is_undone
from guard.audit.records import Record
from worldstate_providers import Claim
from worldstate_providers.exact import read_instant, reload

Step: TypeAlias = dict[str, Any]

_VERIFICATIONS = {"allow": "accept", "step_up": "ask", "deny": "reject"}
_PATH_PART = re.compile(r"""\.(\w+)|\[['"]([^'"]*)['"]\]|\[(?:\*|0)\]|\.\*""")
_SEAL_LIFETIME = "3650d"
_ANSWER = ("approver", "roles", "granted", "scope", "note", "overrule")


def name_of(seq: int) -> str:
    return f"seq {seq}"


def steps_for(group: Sequence[Record], wanted: Container[int], standing: str) -> list[Step]:
    """A wanted decision has its recorded `hash`. `standing` is the origin of a policy's claims."""
    return list(_Writer(group, wanted, standing).steps())


class _Writer:
    def __init__(self, group: Sequence[Record], wanted: Container[int], standing: str) -> None:
        self._group, self._wanted, self._standing = group, wanted, standing
        self._repeated = {call_of(each) for each in group if is_recheck(each)}
        self._approvals = {e["case"]["approval"]["id"] for e in group if e["case"]["approval"]}
        self._results: dict[str, Any] = {}
        self._goals: dict[object, list[str]] = {}
        """By a session, the most that any decision read."""
        self._open: dict[str, tuple[object, int]] = {}
        """By a session's id, which opening it is, and how much of its goal it has had."""
        self._seals: dict[str, bool] = {}
        """Whether each that has been issued is still good."""
        for record in group:
            self._learn(record)

    def steps(self) -> Iterator[Step]:
        last = self._group[-1]["seq"]
        firsts = (each for each in self._group if not is_recheck(each))
        events = [(e, each) for each in firsts for e in each["events"] if e["seq"] < last]
        # A decision that undoes a call is an event too, which comes after the decision itself.
        timeline = [*((each, None) for each in self._group), *events]
        for record, call in sorted(timeline, key=lambda pair: pair[0]["seq"]):
            if call:
                yield from self._event(record, call)
            else:
                yield from self._session(record)
                yield self._call(record)

    def _learn(self, record: Record) -> None:
        """The log has a goal or a result only where a decision has read it."""
        for query, answer in record["case"]["recalled"].items():
            kind, *about = reload(query)
            if kind == "goal":
                self._goals[_session_of(record)] = answer
            elif kind == "history":
                self._results |= {
                    e["id"]: e["result"] for e in answer if e.get("result") is not None
                }
            elif kind == "returned" and answer and not answer.get("passed_first"):
                known = self._results.get(answer["call"])
                self._results[answer["call"]] = _with_value(known, answer["path"][1:], about[0])

    def _event(self, event: Record, call: Record) -> Iterator[Step]:
        name = name_of(call["seq"])
        if event["kind"] != "approval":
            status = "failed" if is_undone(event) else event["status"]
            result = self._results.get(call["decision_id"]) if status == "succeeded" else None
            yield _present(record_result=name, status=status, result=result)
        elif event["approval_id"] in self._approvals:
            waited = read_instant(event["logged_at"]) - read_instant(call["logged_at"])
            yield _present(
                approve=name,
                now=(datetime.fromisoformat(call["case"]["now"]) + waited).isoformat(),
                **{key: event.get(key) for key in _ANSWER},
            )

    def _session(self, record: Record) -> Iterator[Step]:
        case, call = record["case"], record["case"]["call"]
        if not case["session"]:
            return
        id, seals, which = case["session"]["id"], case["session"]["seals"], _session_of(record)
        goal, who = self._goals.get(which) or [""], {k: call[k] for k in ("agent_id", "user")}
        opening, had = self._open.get(id, (None, 1))
        if opening != which:
            yield from [{"close_session": id}] if opening else ()
            yield {"now": case["now"]}
            for parent, seal in zip([None, *seals], seals, strict=False):
                if seal["id"] not in self._seals:
                    self._seals[seal["id"]] = True
                    own = {"parent": parent["id"]} if parent else {"goal": goal[0] or "(not read)"}
                    own |= {key: seal[key] or None for key in ("agent_id", "budgets")}
                    scope = {
                        "tools": seal["tools"],
                        "user": who["user"],
                        "expires_in": _SEAL_LIFETIME,
                    }
                    yield _present(issue_seal=seal["id"], **own, **scope)
            start = {"seal": seals[-1]["id"]} if seals else {"goal": goal[0] or None}
            yield _present(open_session=id, **who, **start)
            had = 1
        read = case["recalled"].get('["goal"]', ())
        yield from ({"add_to_goal": id, "text": text} for text in read[had:])
        self._open[id] = which, max(had, len(read))
        for seal in seals:
            if seal["flaw"] and self._seals[seal["id"]]:  # Any flaw gives the same finding.
                self._seals[seal["id"]] = False
                yield {"revoke_seal": seal["id"]}

    def _call(self, record: Record) -> Step:
        case, answer, call = record["case"], record["answer"], record["case"]["call"]
        claims = [
            {
                key: value
                for key, value in claim.items()
                if key in Claim.model_fields and value is not None
            }
            for read in case["read_set"]
            for claim in read["claims"]
            if claim["origin"] != self._standing and not claim.get("signed")
        ]
        action, expect = {"tool": call["tool"], "arguments": call["arguments"]}, answer["decision"]
        request = {**action, "claims": claims or None}
        if call["conditions"] or case["rules"]:
            world = {"claims": claims, "rules": case["rules"]}
            request = {"verify_action": action | call["conditions"], "world_state": world}
            expect = "conflict" if answer["reason"] == "conflict" else _VERIFICATIONS[expect]
        is_wanted = record["seq"] in self._wanted
        return _present(
            name=name_of(record["seq"]),
            case_id=record["decision_id"],
            now=case["now"],
            agent_id=call["agent_id"],
            user=call["user"],
            session=case["session"] and case["session"]["id"],
            **request,
            signed_claims=case.get("signed_claims"),
            call_id=call_of(record) if call_of(record) in self._repeated else None,
            dry_run=record.get("dry_run") or None,
            cancelled=any(each["code"] == "cancelled" for each in case["faults"]) or None,
            expect=expect,
            reason=answer["reason"] if is_wanted and answer["decision"] != "allow" else None,
            hash=answer["decision_hash"] if is_wanted else None,
        )


def _session_of(record: Record) -> object:
    """An id may be used again."""
    return record["case"]["session"]["id"], record["opening"]


def _present(**fields: Any) -> Step:
    return {key: value for key, value in fields.items() if value is not None}


def _with_value(result: Any, path: str, value: str) -> Any:
    """A result that has the value at a plain JSONPath. The run shows whether that is enough."""
    if not (part := _PATH_PART.match(path)):
        return value if result is None else result
    key, rest = part[1] or part[2], path[part.end() :]
    if key is not None and isinstance(fields := result or {}, dict):
        return {**fields, key: _with_value(fields.get(key), rest, value)}
    if key is None and isinstance(items := result or [], list):
        return items if (item := _with_value(None, rest, value)) in items else [*items, item]
    return result
