"""All that a store holds, as bytes to search."""

import subprocess
from pathlib import Path


def all_bytes(store):
    """A SQLite file and its companions as they are on disk, or every row of a server's tables."""
    if store.startswith("sqlite"):
        path = Path(store.removeprefix("sqlite:///").partition("?")[0])
        # In another process, since closing the file would drop this one's locks on it.
        return subprocess.check_output(["cat", *path.parent.glob(f"{path.name}*")])
    import psycopg

    with psycopg.connect(store) as server:
        names = server.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        tables = [server.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names]
    return repr(tables).encode()
