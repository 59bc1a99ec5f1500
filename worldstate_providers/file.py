"""Claims in a YAML or JSON file, read again when it changes."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from worldstate_providers import exact
from worldstate_providers._checks import check_predicates, read_state
from worldstate_providers.documents import read_document
from worldstate_providers.protocol import ProviderError, Query
from worldstate_providers.state import WorldState
from worldstate_providers.static import StaticProvider

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MAX_FILE_BYTES = 64 * 1024 * 1024

_COARSEST_TICK_SECONDS = 2.0
"""Two edits within one tick of a file system's clock can leave the same size and times."""
_READ_ATTEMPTS = 3
_LARGE_BYTES = 65536


class _Reading(NamedTuple):
    began: float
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
        self._readers: dict[int, ThreadPoolExecutor] = {}

    def fetch(self, query: Query) -> WorldState:
        return self._answer(self._settled() or self._read_since(time.monotonic()), query)

    async def afetch(self, query: Query) -> WorldState:
        """However many wait for a changed file, they take one thread between them."""
        if not (reading := self._settled()):
            import asyncio
            from concurrent.futures import ThreadPoolExecutor

            reader = self._readers.setdefault(os.getpid(), ThreadPoolExecutor(1, "world-file"))
            reading = await asyncio.wrap_future(reader.submit(self._read_since, time.monotonic()))
        return self._answer(reading, query)

    def is_slow(self, held: WorldState | None) -> bool:
        """Whether the file is large, and may hold something else than `held` by now."""
        content = (reading := self._settled()) and reading.content
        if isinstance(content, StaticProvider) and content.fetch(Query()) is held:
            return False
        with suppress(OSError):
            return self._path.stat().st_size > _LARGE_BYTES
        return False

    def _answer(self, reading: _Reading, query: Query) -> WorldState:
        if isinstance(reading.content, str):
            raise ProviderError(reading.content)
        return reading.content.fetch(query)

    def _settled(self) -> _Reading | None:
        """The last reading, if the file's stamp alone shows that it still holds."""
        with suppress(OSError, ProviderError):
            if (last := self._reading) and last.settled and last.stamp == self._stamp():
                return last
        return None

    def _read_since(self, asked: float) -> _Reading:
        """A reading that began after it was asked for. Those who wait together share one."""
        try:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if not (last := self._reading) or last.began <= asked:
                    last = self._reading = self._read(last)
                return last
        except OSError as error:
            raise ProviderError(f"{self._path} can't be read: {error.strerror}") from None

    def _read(self, last: _Reading | None) -> _Reading:
        for _ in range(_READ_ATTEMPTS):
            began, stamp, now = time.monotonic(), self._stamp(), time.monotonic()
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
            return _Reading(began, stamp, first_seen, settled, digest, content)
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
