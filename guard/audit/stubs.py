"""What stands in the chain for a record that is erased, or left out of a slice."""

from guard.audit.records import Entry, Record
from guard.store import chain

_KEPT_OF_VERSION_1 = (
    *("logged_at", "decision_id", "decision", "reason", "dry_run", "revalidates", "repeats"),
    *("approval_id", "granted", "scope", "status"),
)


def erased(entry: Entry) -> Record:
    """Its ledger stays. Version 1 had none, so it is given one of the same fields."""
    logged = entry.logged
    stub = {name: logged[name] for name in ("kind", "v", "seq", "prev")}
    if logged["v"] > 1:
        return stub | {"ledger": logged["ledger"], "body": _digest(logged["body"])}
    fields = logged | logged.get("answer", {})
    return stub | {
        "ledger": {e: fields[e] for e in _KEPT_OF_VERSION_1 if fields.get(e) is not None}
    }


def omitted(entry: Entry) -> Record:
    """Only what its hash is made of, as a line of an export."""
    logged = entry.logged
    stub = {"omitted": True, "kind": "omitted", **{e: logged[e] for e in ("v", "seq", "prev")}}
    if logged["v"] > 1:
        stub |= {"kind": logged["kind"], **{e: _digest(logged[e]) for e in ("ledger", "body")}}
    return stub | {"hash": entry.hash}


def _digest(part: Record | str) -> str:
    return part if isinstance(part, str) else chain.digest_of(part)
