"""The tables, in the SQL that SQLite and PostgreSQL share.

Each migration brings a store one version further, and is never edited once released. Times are
microseconds since 1970. Text from users is kept inside JSON or as a salted digest, because
PostgreSQL's text can't hold NUL.
"""

from collections.abc import Iterator

from guard.store import commit_function

_NUMBERED = "seq BIGINT PRIMARY KEY"

HAS_SETTINGS = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE name = 'sealguard'",
    "postgresql": "SELECT 1 WHERE to_regclass('sealguard') IS NOT NULL",
}

# A statement that is not the same for both is given by database.
MIGRATIONS: tuple[tuple[str | dict[str, str], ...], ...] = (
    (
        # The hash chain, and where in it each policy and each set of rule programs stands.
        "CREATE TABLE audit (seq BIGINT PRIMARY KEY, decision_id TEXT, hash TEXT NOT NULL,"
        " body TEXT NOT NULL)",
        "CREATE INDEX audit_by_decision ON audit (decision_id)",
        "CREATE TABLE artifacts (digest TEXT PRIMARY KEY, seq BIGINT NOT NULL)",
        # Allowed calls.
        "CREATE TABLE calls (seq BIGINT PRIMARY KEY, id TEXT NOT NULL UNIQUE, tool TEXT NOT NULL,"
        " session TEXT, status TEXT NOT NULL, body TEXT NOT NULL, request TEXT NOT NULL,"
        " passed TEXT, result TEXT, receipt TEXT)",
        "CREATE INDEX calls_by_tool ON calls (tool, seq)",
        "CREATE INDEX calls_by_session ON calls (session, seq) WHERE session IS NOT NULL",
        "CREATE TABLE call_ids (digest TEXT PRIMARY KEY, binding TEXT NOT NULL, decision_id TEXT,"
        " expires BIGINT)",
        "CREATE INDEX call_ids_by_expiry ON call_ids (expires)",
        # History: the sets of arguments that each tool is looked up by, and the calls under each.
        "CREATE TABLE history_indexes (tool TEXT NOT NULL, names TEXT NOT NULL,"
        " PRIMARY KEY (tool, names))",
        "CREATE TABLE history (digest TEXT NOT NULL, seq BIGINT NOT NULL,"
        " PRIMARY KEY (digest, seq))",
        # Budgets: a pot's total is the sum of its spends from `since` on.
        "CREATE TABLE pots (pot TEXT PRIMARY KEY, since BIGINT NOT NULL, total TEXT NOT NULL)",
        "CREATE TABLE spends (seq BIGINT NOT NULL, pot TEXT NOT NULL, moment BIGINT NOT NULL,"
        " amount TEXT NOT NULL, PRIMARY KEY (seq, pot))",
        "CREATE INDEX spends_by_time ON spends (pot, moment)",
        # Sessions. Their facts hang on `uid`, which no later session with the same id shares.
        "CREATE TABLE sessions (digest TEXT PRIMARY KEY, uid TEXT NOT NULL UNIQUE,"
        " expires BIGINT NOT NULL, body TEXT NOT NULL, goal TEXT NOT NULL)",
        "CREATE INDEX sessions_by_expiry ON sessions (expires)",
        "CREATE TABLE labels (holder TEXT NOT NULL, label TEXT NOT NULL, seq BIGINT NOT NULL,"
        " expires BIGINT, PRIMARY KEY (holder, label, seq))",
        "CREATE INDEX labels_by_expiry ON labels (expires) WHERE expires IS NOT NULL",
        "CREATE TABLE returned (session TEXT NOT NULL, digest TEXT NOT NULL,"
        " last_call BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (session, digest))",
        "CREATE TABLE revoked_seals (id TEXT PRIMARY KEY)",
        "CREATE TABLE approvals (id TEXT PRIMARY KEY, binding TEXT NOT NULL, queue TEXT NOT NULL,"
        " status TEXT NOT NULL, expires BIGINT, body TEXT NOT NULL)",
        "CREATE INDEX approvals_by_binding ON approvals (binding, status)",
        "CREATE INDEX approvals_by_queue ON approvals (queue, status)",
        "CREATE INDEX approvals_by_expiry ON approvals (expires)",
        # What became of each policy file, and the texts that it has held.
        "CREATE TABLE policy_events (seq BIGINT PRIMARY KEY, policy TEXT NOT NULL,"
        " body TEXT NOT NULL)",
        "CREATE INDEX policy_events_by_policy ON policy_events (policy, seq)",
        "CREATE TABLE policy_texts (revision TEXT PRIMARY KEY, body TEXT NOT NULL)",
        # The console's sign-ins, and its index of the audit log, which no decision reads.
        "CREATE TABLE sign_ins (digest TEXT PRIMARY KEY, binding TEXT NOT NULL,"
        " expires BIGINT NOT NULL)",
        "CREATE TABLE indexed_chunks (chunk BIGINT PRIMARY KEY, upto BIGINT NOT NULL)",
        "CREATE TABLE indexed_decisions (seq BIGINT PRIMARY KEY, decision TEXT NOT NULL,"
        " reason TEXT NOT NULL, session TEXT, words TEXT NOT NULL)",
        "CREATE TABLE indexed_counts (hour BIGINT NOT NULL, decision TEXT NOT NULL,"
        " reason TEXT NOT NULL, tool TEXT NOT NULL, calls BIGINT NOT NULL,"
        " PRIMARY KEY (hour, decision, reason, tool))",
        "CREATE TABLE indexed_pots (digest TEXT PRIMARY KEY, seq BIGINT NOT NULL,"
        " body TEXT NOT NULL)",
        "CREATE INDEX indexed_pots_by_use ON indexed_pots (seq)",
    ),
    (
        # Which budgets have been spent from. Earlier spends are looked up in the audit log later.
        "CREATE TABLE budget_uses (digest TEXT PRIMARY KEY, body TEXT NOT NULL)",
        "INSERT INTO budget_uses SELECT 'unread', '' WHERE EXISTS (SELECT 1 FROM spends)",
        # History is counted, and follows renames. It is filed afresh as it is looked up.
        "DROP TABLE history_indexes",
        "DROP TABLE history",
        "CREATE TABLE tools (name TEXT PRIMARY KEY, links TEXT NOT NULL, indexes TEXT NOT NULL,"
        " spellings TEXT NOT NULL)",
        "ALTER TABLE calls ADD COLUMN finished BIGINT",
        "CREATE TABLE history (digest TEXT NOT NULL, seq BIGINT NOT NULL, id TEXT NOT NULL,"
        " open BIGINT NOT NULL, finished BIGINT, moment BIGINT, PRIMARY KEY (digest, seq))",
        "CREATE INDEX history_by_state ON history (digest, open, seq)",
        "CREATE INDEX history_by_finish ON history (digest, open, finished)"
        " WHERE finished IS NOT NULL",
        "CREATE INDEX history_by_moment ON history (digest, open, moment) WHERE moment IS NOT NULL",
        "CREATE TABLE tallies (digest TEXT PRIMARY KEY, calls BIGINT NOT NULL,"
        " open BIGINT NOT NULL, failed BIGINT NOT NULL, marks TEXT NOT NULL)",
        # The calls whose records went with an earlier log.
        """UPDATE calls SET body = '{"unlogged":true,' || substr(body, 2) WHERE NOT EXISTS"""
        " (SELECT 1 FROM audit WHERE decision_id = calls.id"
        """ AND audit.body LIKE '%"kind":"decision"%')""",
        # Each key's version. Its row is also the key's lock.
        "CREATE TABLE versions (key TEXT PRIMARY KEY, version BIGINT NOT NULL)",
        # Entries that are committed and not yet chained, and the tokens of the last hour's commits.
        "CREATE TABLE pending (number BIGINT, place BIGINT, kind TEXT NOT NULL, decision_id TEXT,"
        " ledger TEXT NOT NULL, body TEXT NOT NULL, ledger_digest TEXT NOT NULL,"
        " body_digest TEXT NOT NULL, once TEXT, PRIMARY KEY (number, place))",
        {
            "postgresql": "CREATE TABLE commits (token TEXT PRIMARY KEY,"
            " has_happened BOOLEAN NOT NULL, at TIMESTAMPTZ NOT NULL DEFAULT now());"
            " CREATE INDEX commits_by_time ON commits (at);"
            " CREATE SEQUENCE numbers INCREMENT 16;"
            f" {commit_function.LOCK}; {commit_function.COMMIT}"
        },
        # A running 0.1.0 knows nothing of versions. These make it fail to log, and to touch a pot.
        "ALTER TABLE audit ADD COLUMN v BIGINT NOT NULL DEFAULT 1",
        {"postgresql": "ALTER TABLE audit ALTER COLUMN v DROP DEFAULT"},
        "ALTER TABLE pots RENAME COLUMN since TO counted_from",
        "CREATE TABLE secrecy (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        # What shows that a wrong clock has dated a spend.
        "ALTER TABLE pots ADD COLUMN latest BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE pots ADD COLUMN seen BIGINT",
        "UPDATE pots SET latest ="
        " coalesce((SELECT max(moment) FROM spends WHERE spends.pot = pots.pot), 0)",
        # Fingerprints of the secrets that tools have returned.
        "CREATE TABLE secrets (seq BIGINT PRIMARY KEY, holder TEXT NOT NULL, expires BIGINT,"
        " body TEXT NOT NULL)",
        "CREATE INDEX secrets_by_holder ON secrets (holder, seq)",
        "CREATE INDEX secrets_by_expiry ON secrets (expires) WHERE expires IS NOT NULL",
        # Webhooks that have yet to arrive.
        "CREATE TABLE notifications (id TEXT PRIMARY KEY, receiver TEXT NOT NULL,"
        " created BIGINT NOT NULL, due BIGINT NOT NULL, attempts BIGINT NOT NULL,"
        " body TEXT NOT NULL)",
        "CREATE INDEX notifications_by_receiver ON notifications (receiver, due)",
        "CREATE INDEX notifications_by_age ON notifications (created)",
        # The definitions of MCP servers' tools as first seen, and any change that awaits review.
        "CREATE TABLE pins (digest TEXT PRIMARY KEY, body TEXT NOT NULL)",
    ),
)


def statements(dialect: str, start: int = 0, stop: int | None = None) -> Iterator[str]:
    """Those that bring a store from the version `start` to `stop`, or else to the latest."""
    for migration in MIGRATIONS[start:stop]:
        for each in migration:
            if text := each if isinstance(each, str) else each.get(dialect):
                # SQLite keeps a table in the order of such a key, which saves it an index.
                own = "seq INTEGER PRIMARY KEY" if dialect == "sqlite" else _NUMBERED
                yield text.replace(_NUMBERED, own)
