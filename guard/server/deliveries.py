"""Sends checkpoints to a file or a URL that the auditor holds, and retries until they arrive."""

import logging
import os
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

import httpx2

from guard.common.errors import InvalidInputError
from guard.common.render import safe

_LOG = logging.getLogger("guard")
# A later checkpoint vouches for all that an earlier one did, so the oldest can be dropped.
_MOST_WAITING = 1000
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 60
_TIMEOUT_SECONDS = 10


class Delivery:
    """One destination, with its own thread, so that a slow one holds up nothing else."""

    def __init__(self, destination: str) -> None:
        self._url = _url(destination) if "://" in destination else None
        self._file = Path(destination).absolute()
        if not self._url and os.path.isdir(self._file):  # noqa: PTH112 - It never raises.
            raise InvalidInputError(f"checkpoints go to a file, and {self._file} is a folder")
        # The rest of a URL may be a secret.
        url = self._url
        self.name = safe(f"{url.scheme}://{url.netloc.decode()}" if url else str(self._file))
        self._waiting = deque[bytes](maxlen=_MOST_WAITING)
        self._changed, self._is_closing = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, name="sealguard-delivery", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def send(self, line: bytes) -> None:
        with self._changed:
            self._waiting.append(line)
            self._changed.notify()

    def close(self, seconds: float) -> None:
        """Waits this long for what has yet to arrive."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join(seconds)
        if self._waiting:
            _LOG.error("the last checkpoint did not reach %s; the next start sends it", self.name)

    def _run(self) -> None:
        wait = 0.0
        while True:
            with self._changed:
                if wait and not self._is_closing:
                    self._changed.wait(wait)
                self._changed.wait_for(lambda: self._waiting or self._is_closing)
                lines, is_last_try = list(self._waiting), self._is_closing
            try:
                for line in lines:
                    self._deliver(line)
                    with self._changed, suppress(ValueError):
                        self._waiting.remove(line)
                wait = 0
            except Exception as error:  # Whatever went wrong, the next try may not meet it.
                if not wait:
                    _LOG.warning("can't send a checkpoint to %s: %s", self.name, _cause(error))
                wait = min(max(2 * wait, _FIRST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS)
            if is_last_try:
                return

    def _deliver(self, line: bytes) -> None:
        if self._url:
            headers = {"content-type": "application/json"}
            with httpx2.stream(
                "POST", self._url, content=line, headers=headers, timeout=_TIMEOUT_SECONDS
            ) as reply:
                if not reply.is_success:
                    raise OSError(f"it answered {reply.status_code}")
            return
        with self._file.open("ab", buffering=0) as file:
            if (written := file.write(line)) != len(line):
                # Half a line would make the whole file unreadable.
                file.truncate(file.tell() - written)
                raise OSError("the disk is full")
            if self._file.is_file():
                os.fsync(file.fileno())


def _url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        if (url := httpx2.URL(text)).scheme in ("http", "https") and url.host:
            return url
    raise InvalidInputError("checkpoints go to a file, or to an http:// or https:// URL")


def _cause(error: Exception) -> str:
    said = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return f"{safe(said)}; trying again"
