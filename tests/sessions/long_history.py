"""Fills a store with a long history quickly, by copying the rows of a few real calls."""

from itertools import count
from secrets import token_hex

from msgspec.structs import replace

from guard.store import rows

APPROVED = "done.approve(po=args.po).since(started.amend(po=args.po))"
RULES = {
    "since": APPROVED,
    "count_since": f"len({APPROVED}) > 0",
    "none_since": "not started.amend(po=args.po).since(done.approve(po=args.po))",
    "last": 'last.check(po=args.po).result == "low"',
    "by": "len(done.approve(po=args.po).by(user)) > 0",
    "within": "len(started.approve(po=args.po).within(hours(1))) < 1000000",
    "all": f"len({APPROVED}.by(user).within(hours(1))) > 0",
}
EARLIER = "amend", "approve", "check"
_TOOLS = [{"name": name} for name in EARLIER]
_TOOLS += [{"name": name, "preconditions": [rule]} for name, rule in RULES.items()]
POLICY = {"agents": [{"id": "*", "tools": [each | {"action": "allow"} for each in _TOOLS]}]}
_BATCH = 2000
_TWO_HOURS = 7_200_000_000


def ask(gate, rule):
    return gate.decide(rule, {"po": "a1"}, user="ann")


def fill(gate, calls, *, share_key):
    """A third of the calls are to each tool, spread over two hours. Then every rule allows."""

    store = gate._core.runtime.store

    def run_each():
        for tool in EARLIER:
            gate.record_result(ask(gate, tool).decision_id, "succeeded", "low")

    run_each()
    assert all(ask(gate, rule).execution_allowed for rule in RULES)
    with store.reading() as reader:
        models = [e for e in reader.scan(rows.CALLS) if e.tool in EARLIER]
        entries = reader.scan(rows.HISTORY)
        numbers = count(max(each.seq for each in reader.scan(rows.CALLS)) + 100)
    for call in sorted(models, key=lambda each: each.seq):
        own = [each for each in entries if each.seq == call.seq]
        for start in range(0, calls // 3, _BATCH):
            places = [at * 3 / calls for at in range(start, min(start + _BATCH, calls // 3))]
            with store.transaction() as transaction:
                draw = numbers.__next__ if store.is_durable else transaction.next_seq
                _copy(transaction, call, own, places, draw, share_key)
    if store.is_durable:
        with store.locked() as sql:
            sql.resume_numbers()
    if not share_key:
        run_each()


def _copy(transaction, call, entries, places, draw, share_key):
    for place in places:
        seq, finished, id = draw(), draw(), token_hex(16)
        transaction.add(rows.CALLS, replace(call, seq=seq, id=id, finished=finished))
        for each in entries:
            key = each.digest if share_key else token_hex(20)
            moment = each.moment and each.moment - int(_TWO_HOURS * (1 - place))
            entry = rows.HistoryEntry(key, seq, id, 0, each.finished and finished, moment)
            transaction.add(rows.HISTORY, entry)
            if not share_key:
                transaction.add(rows.TALLIES, rows.Tally(key, 1, 0, 0, []))
    for each in entries if share_key else ():
        tally = transaction.get(rows.TALLIES, each.digest)
        transaction.put(rows.TALLIES, replace(tally, calls=tally.calls + len(places)))
