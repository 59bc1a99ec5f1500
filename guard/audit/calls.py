"""What a record says of the life of a call: allowed, decided again, undone."""

from typing import Any

from guard.audit.records import Record
from worldstate_providers.exact import reload


def call_of(record: Record) -> str | None:
    """The id under which the call that a record is about was first decided."""
    return record.get("revalidates") or record.get("repeats") or record.get("decision_id")


def is_recheck(record: Record) -> bool:
    """Whether it decides again a call that was allowed, and had no result yet."""
    return bool(record.get("revalidates") or record.get("repeats"))


def has_run(record: Record) -> bool:
    """Whether a decision let its call count in history and budgets."""
    is_allowed = record.get("answer", record)["decision"] == "allow"
    return bool(is_allowed or record.get("ran_anyway")) and not record.get("dry_run")


def is_undone(record: Record) -> bool:
    """Whether it says that an allowed call failed, or never ran."""
    if record["kind"] == "decision":
        return bool(record.get("revalidates")) and not has_run(record)
    return bool(record["kind"] == "released" or record.get("status") == "failed")


def pots_read(record: Record) -> list[Any]:
    return [reload(each)[1] for each in record["case"]["recalled"] if each.startswith('["spent",')]
