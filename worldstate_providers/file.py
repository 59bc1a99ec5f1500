"""Claims in a YAML or JSON file, read again when it changes."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from worldstate_providers import exact
from worldstate_providers._checks import check_predicates, read_state
from worldstate_providers.documents import read_document
from worldstate_providers.protocol import ProviderError, Query
from worldstate_providers.state import WorldState
from worldstate_providers.static import StaticProvider

MAX_FILE_BYTES = 64 * 1024 * 1024

_COARSEST_TICK_SECONDS = 2.0
"""Two edits within one tick of a file system's clock can leave the same size and times."""
_READ_ATTEMPTS = 3


class _Reading(NamedTuple):
    stamp: tuple[int, ...]
    first_seen: float
    settled: bool
    """The content was read a full tick after the stamp appeared, so an edit changes the stamp."""
    digest: bytes
    content: StaticProvider | str
    """Or what is wrong with it, so that a large broken file is parsed only once."""


class FileProvider:
    """Supplies a file as a standing world or, given `predicates`, the claims that are asked for.

    While the file is missing, empty or broken, every fetch fails: older content is never served.
    """

    predicates: Collection[str] | None = None

    def __init__(
        self, path: str | os.PathLike[str], predicates: Iterable[str] | None = None
    ) -> None:
        # Not resolved, because a deployment may publish a new file by moving a symbolic link.
        self._path = Path(path).absolute()
        self.predicates = check_predicates(predicates)
        self._reading: _Reading | None = None
        # One lock a process: a fork may copy a lock that another thread holds.
        self._locks: dict[int, threading.Lock] = {}

    def fetch(self, query: Query) -> WorldState:
        try:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                self._reading = reading = self._read(self._reading)
        except OSError as error:
            raise ProviderError(f"{self._path} can't be read: {error.strerror}") from None
        if isinstance(reading.content, str):
            raise ProviderError(reading.content)
        return reading.content.fetch(query)

    async def afetch(self, query: Query) -> WorldState:
        import asyncio

        return await asyncio.to_thread(self.fetch, query)

    def _read(self, last: _Reading | None) -> _Reading:
        for _ in range(_READ_ATTEMPTS):
            stamp, now = self._stamp(), time.monotonic()
            if last and last.stamp == stamp and last.settled:
                return last
            with self._path.open("rb") as file:
                raw = file.read(MAX_FILE_BYTES + 1)
            if self._stamp() != stamp:
                continue
            digest = hashlib.sha256(raw).digest()
            content = last.content if last and last.digest == digest else self._load(raw)
            first_seen = last.first_seen if last and last.stamp == stamp else now
            settled = now - first_seen > _COARSEST_TICK_SECONDS
            return _Reading(stamp, first_seen, settled, digest, content)
        raise ProviderError(f"{self._path} keeps changing while it is read")

    def _stamp(self) -> tuple[int, ...]:
        found = self._path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise ProviderError(f"{self._path} is not a regular file")
        if found.st_size > MAX_FILE_BYTES:
            raise ProviderError(f"{self._path} is larger than {MAX_FILE_BYTES} bytes")
        return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def _load(self, raw: bytes) -> StaticProvider | str:
        try:
            data = self._parse(raw.decode("utf-8-sig"))
            if data is None or data == {}:
                return f"{self._path} is empty; write `claims: []` for a world without claims"
            return StaticProvider(read_state(data, str(self._path)), self.predicates)
        except UnicodeDecodeError:
            return f"{self._path} is not UTF-8 text"
        except exact.DataError as error:
            return f"{self._path}: {error}"
        except ProviderError as error:
            return str(error)

    def _parse(self, text: str) -> object:
        if self._path.suffix.lower() == ".json" and text.strip():
            return exact.loads(text, MAX_FILE_BYTES)
        document = read_document(text, MAX_FILE_BYTES)
        if document.duplicates:
            raise document.duplicates[0]
        return document.data
