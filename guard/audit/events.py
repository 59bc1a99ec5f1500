"""Records as events for a SIEM."""

from typing import Any, NamedTuple

from guard.audit.records import Entry, summary, would_have_stopped
from guard.store import microseconds

_API_ACTIVITY, _APPLICATION_ACTIVITY, _OTHER = 6003, 6, 99
_INFORMATIONAL, _LOW, _MEDIUM = 1, 2, 3


class _Outcome(NamedTuple):
    action_id: int
    action: str
    disposition_id: int
    disposition: str


_ALLOWED = _Outcome(1, "Allowed", 1, "Allowed")
_APPROVED = _Outcome(1, "Allowed", 8, "Approved")
_SPARED = _Outcome(1, "Allowed", 15, "Detected")
_BLOCKED = _Outcome(2, "Denied", 2, "Blocked")
_REJECTED = _Outcome(2, "Denied", 25, "Rejected")
_LOGGED = _Outcome(3, "Observed", 17, "Logged")
_PENDING = _Outcome(_OTHER, "Pending Approval", 14, "Delayed")
_STEPPED_UP = _Outcome(_OTHER, "Step Up", 14, "Delayed")
_FAILED = _Outcome(_OTHER, "Step Up", 27, "Error")

_SEVERITIES = {
    _BLOCKED: _MEDIUM,
    _FAILED: _MEDIUM,
    _REJECTED: _LOW,
    _STEPPED_UP: _LOW,
    _SPARED: _LOW,
}
_LEFT_TO_JSONL = ("v", "logged_at", "case", "proof", "content", "read", "wrote", "pots")


def ocsf_event(entry: Entry) -> dict[str, Any]:
    """An OCSF 1.8.0 API Activity event, with the security_control profile."""
    record, about, outcome = entry.record, summary(entry), _outcome(entry)
    actor = {
        "app_uid": about["agent_id"],
        "user": about["user"] and {"name": about["user"]},
        "session": about["session"] and {"uid": about["session"]},
    }
    own = {name: value for name, value in record.items() if name not in _LEFT_TO_JSONL}
    event = {
        "category_uid": _APPLICATION_ACTIVITY,
        "class_uid": _API_ACTIVITY,
        "activity_id": _OTHER,
        "activity_name": entry.kind.replace("_", " ").title(),
        "type_uid": _API_ACTIVITY * 100 + _OTHER,
        "time": microseconds(entry.logged_at) // 1000,
        "severity_id": _SEVERITIES.get(outcome, _INFORMATIONAL),
        **outcome._asdict(),
        "metadata": {
            "version": "1.8.0",
            "product": {"name": "Sealguard", "vendor_name": "Sealguard"},
            "profiles": ["security_control"],
            "uid": entry.hash,
            "sequence": entry.seq,
            "event_code": entry.kind,
            **_present({"correlation_uid": about["decision_id"]}),
        },
        "actor": _present(actor) or {"app_name": "Sealguard"},
        "api": {"operation": about["tool"] or entry.kind},
        "src_endpoint": {"name": about["agent_id"] or "host"},
        **_present({"status_detail": about["reason"] or about["status"]}),
        "unmapped": own | {"hash": entry.hash},
    }
    if entry.kind == "decision":
        call = record["case"]["call"]
        event["activity_name"] = "Tool Call"
        event["message"] = f"{about['decision']}: {about['reason']}"
        if observed := about.get("observed"):
            event["message"] += f" (observed {observed['decision']}: {observed['reason']})"
        event["policy"] = {"uid": record["policy"], "version": record["answer"]["policy_version"]}
        if call:
            event["api"]["request"] = {"uid": about["decision_id"], "data": call["arguments"]}
    return event


def nooa_event(entry: Entry) -> dict[str, Any]:
    """Provisional: NOOA publishes no audit schema, so this is the OCSF event under its name."""
    return {"nooa": ocsf_event(entry)}


def _outcome(entry: Entry) -> _Outcome:
    record = entry.record
    if entry.kind == "approval" and not record["granted"]:
        return _REJECTED
    if entry.kind == "approval":
        return _PENDING if record["status"] == "pending" else _APPROVED
    if entry.kind != "decision" or record.get("dry_run"):
        return _LOGGED
    match record["answer"]["decision"], record["answer"]["reason"]:
        case "allow", _ if would_have_stopped(entry):
            return _SPARED
        case "allow", _:
            return _APPROVED if record["case"]["approval"] else _ALLOWED
        case "deny", _:
            return _BLOCKED
        case _, "approval_required":
            return _PENDING
        case _, "gate_error":
            return _FAILED
    return _STEPPED_UP


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
