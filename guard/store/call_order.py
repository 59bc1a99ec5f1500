"""The migration that works out what release 0.1.0 didn't store of its calls."""

from collections import defaultdict

from guard.store.databases import Sql
from worldstate_providers.exact import dumps, reload
from worldstate_providers.spelling import plain_text

_PAGE = 5000
_RECORDS = (
    "SELECT audit.seq, calls.seq, calls.status FROM audit JOIN calls ON calls.id = decision_id"
    f" WHERE audit.seq > ? ORDER BY audit.seq LIMIT {_PAGE}"
)


def note_finishes(sql: Sql) -> None:
    """A call finished after the latest one that the log has before its own last record.

    Those whose records went with an earlier log may all have run at once.
    """
    [(latest,)] = sql.all("""SELECT max(seq) FROM calls WHERE body LIKE '{"unlogged":%'""")
    latest, after = latest or 0, 0
    sql.run("UPDATE calls SET finished = ? WHERE seq <= ?", latest, latest)
    while page := sql.all(_RECORDS, after):
        finishes = {}
        for _, seq, status in page:
            latest = max(latest, seq)
            if status in ("succeeded", "failed"):
                finishes[seq] = latest, seq
        sql.run_for_each("UPDATE calls SET finished = ? WHERE seq = ?", finishes.values())
        after = page[-1][0]


def note_spellings(sql: Sql) -> None:
    spellings = defaultdict[str, list[str]](list)
    for (text,) in sql.all("SELECT DISTINCT tool FROM calls ORDER BY 1"):
        if (name := reload(text)) != plain_text(name):
            spellings[plain_text(name)].append(name)
    sql.run_for_each(
        "INSERT INTO tools (name, links, indexes, spellings) VALUES (?, '[]', '{}', ?)",
        [(dumps(name), dumps(others)) for name, others in spellings.items()],
    )
