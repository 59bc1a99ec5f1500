"""The resident process's open gates, each kept for as long as a new one would be the same."""

import os
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from guard import Guard, Limits
from guard.integrations.hooks.answering import Setup, store_file
from guard.policy.files import Files, provider_source, read_files
from guard.store.keys import shared_key_file

_MOST_GATES = 16
_LIFETIME_SECONDS = 600
"""For what is read only at the start, such as a route's certificates."""


class _Kept(NamedTuple):
    gate: Guard
    files: Files
    store: str
    store_files: object
    opened: float


class Gates:
    def __init__(self) -> None:
        self._kept: dict[object, _Kept] = {}

    def get(self, setup: Setup) -> Guard | None:
        """None for a policy from a service, which would poll in another hook's environment."""
        files, stamp = read_files(setup.policy, limits := Limits()), _store_files(setup.store)
        if provider_source(files, limits.policy_bytes):
            return None
        key = tuple(each.absolute() for each in setup.policy), setup.store, _variables(files)
        oldest = monotonic() - _LIFETIME_SECONDS
        for name, each in list(self._kept.items()):
            is_replaced = each.store == setup.store and each.store_files != stamp
            if is_replaced or each.opened < oldest or (name == key and each.files != files):
                self._kept.pop(name).gate.close()
        if not (kept := self._kept.pop(key, None)):
            gate = Guard(files, name=files.path(files.root), store=setup.store)
            kept = _Kept(gate, files, setup.store, _store_files(setup.store), monotonic())
        self._kept[key] = kept
        if len(self._kept) > _MOST_GATES:
            self._kept.pop(next(iter(self._kept))).gate.close()
        return kept.gate

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].gate.close()


def _variables(files: Files) -> frozenset[tuple[str, str]]:
    """Those that routes may read. What a route said under one token doesn't serve another."""
    text = "".join(each for each in files.texts.values() if "from_env" in each)
    names = (name for name in os.environ if name in text or name.lower().endswith("_proxy"))
    return frozenset((name, os.environ[name]) for name in names)


def _store_files(store: str) -> object:
    """An open store would go on with a file or a key that has been removed or replaced."""
    file, found = store_file(store), list[object]()
    with suppress(OSError):
        found.append(file and file.stat().st_ino)
        key = Path(f"{file.resolve()}.key") if file else shared_key_file()
        found.append(key.stat().st_mtime_ns)
    return found
