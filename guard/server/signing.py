"""The checkpoints that a server signs by itself: at intervals, and when it stops."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from guard.audit.checkpoints import Checkpoint, read_kept
from guard.audit.records import Fault
from guard.audit.signer import Signer
from guard.common.errors import GuardError, InvalidInputError, RefusedError
from guard.common.files import creating, replacing
from guard.common.keys import SigningKey
from guard.common.render import safe
from guard.server.deliveries import Delivery
from guard.store import SqlStore
from guard.store.databases import is_in_memory

_LOG = logging.getLogger("guard")
_PLACING = ("host", "hostaddr", "port", "dbname", "service", "options")
"""The parameters of a PostgreSQL URL that say where the store is."""
_SECONDS_TO_SIGN, _SECONDS_TO_SEND = 10, 3
"""How long a shutdown may take over each."""


class Signing:
    """Runs in the process that starts the workers, so a node has one, however many those are."""

    def __init__(
        self, store: str, key: Path | None, seconds: float, destinations: Sequence[str]
    ) -> None:
        """Raises `InvalidInputError` for what was asked for and can't be done."""
        self._url, self._seconds = store, seconds
        self._is_wanted = bool(seconds) and not is_in_memory(store)
        if (key or destinations) and not self._is_wanted:
            cause = "a store in memory keeps no log" if seconds else "--checkpoint-every is 0"
            raise InvalidInputError(f"no checkpoint would be signed: {cause}")
        self._key_file, self._key = key, key and SigningKey.load(key)
        self._deliveries = [Delivery(each) for each in dict.fromkeys(destinations)]
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._fault: Fault | None = None
        self._can_remember = True

    def start(self) -> Iterator[str]:
        """Call it once the store exists. Gives the lines to print."""
        if not self._is_wanted:
            return
        try:
            store = SqlStore(self._url, create=False)
            try:
                key_file, self._memory = _files_for(store, self._url)
                key, kept = self._key or _own_key(key_file), self._remembered()
            except BaseException:
                store.close()
                raise
        except GuardError as error:
            _LOG.error("the audit log will not be signed: %s", safe(str(error)))
            return
        for delivery in self._deliveries:
            delivery.start()
            if kept:  # It may not have arrived, and does no harm twice.
                delivery.send(kept.line())
        self._thread = threading.Thread(
            target=self._run, args=(store, key, kept), name="sealguard-signing", daemon=True
        )
        self._thread.start()
        yield f"Audit key: {key.public_key} (private key in {self._key_file or key_file})"
        yield from (f"Checkpoints go to {delivery.name}" for delivery in self._deliveries)

    def close(self) -> None:
        """Call it once no more is decided."""
        if not self._thread:
            return
        self._stopping.set()
        self._thread.join(_SECONDS_TO_SIGN)
        if self._thread.is_alive():
            _LOG.error("there was no time to sign the end of the log; the next start signs it")
        deadline = time.monotonic() + _SECONDS_TO_SEND
        for delivery in self._deliveries:
            delivery.close(max(deadline - time.monotonic(), 0.1))

    def _run(self, store: SqlStore, key: SigningKey, kept: Checkpoint | None) -> None:
        signer, is_last = None, False
        with closing(store):
            while not is_last:
                is_last = self._stopping.wait(min(self._seconds, threading.TIMEOUT_MAX))
                try:
                    signer = signer or Signer(store, key, self._refuse, kept, is_automatic=True)
                    if not self._fault:
                        self._sign(signer)
                except Exception as error:  # Signing must outlive a store that is down.
                    _LOG.warning("can't sign the audit log now: %s", safe(str(error)))
                if self._fault:
                    _LOG.error(
                        "the audit log is not being signed: %s. If it was restored or replaced on"
                        " purpose, tell the auditor, move %s aside and restart",
                        safe(str(self._fault)),
                        safe(str(self._memory)),
                    )

    def _sign(self, signer: Signer) -> None:
        for _ in signer.catch_up():
            pass
        if checkpoint := signer.sign():
            self._remember(checkpoint)
            for delivery in self._deliveries:
                delivery.send(checkpoint.line())

    def _refuse(self, fault: Fault) -> None:
        self._fault = self._fault or fault

    def _remembered(self) -> Checkpoint | None:
        try:
            with self._memory.open("rb") as file:
                return next(read_kept(file, str(self._memory)))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InvalidInputError(f"can't read {self._memory}: {error.strerror}") from None

    def _remember(self, checkpoint: Checkpoint) -> None:
        """Outside the database, where whoever rewrites the log can't take it out."""
        try:
            self._memory.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._memory) as file:
                file.write(checkpoint.line())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            if self._can_remember:
                _LOG.warning(
                    "can't write %s: %s; only the auditor's checkpoints will show a log that is"
                    " rewritten while this server is down",
                    safe(str(self._memory)),
                    error.strerror,
                )
            self._can_remember = False


def _files_for(store: SqlStore, url: str) -> tuple[Path, Path]:
    """The key's, and that of the last checkpoint. They go where the store's own key does."""
    beside = store.keys.file
    assert beside is not None
    if url.lower().startswith("sqlite:"):
        return beside.with_suffix(".audit.pem"), beside.with_suffix(".checkpoint")
    # By the address, because whoever rewrites a database can give it any other identity.
    parts = urlsplit(url)
    placing = sorted(each for each in parse_qsl(parts.query) if each[0] in _PLACING)
    address = parts.netloc.rpartition("@")[2], parts.path, placing
    name = sha256(repr(address).encode()).hexdigest()[:16]
    # A hook's policy keeps an agent from every file whose name starts as the store's key's does.
    return Path(f"{beside}.audit.pem"), Path(f"{beside}.{name}.checkpoint")


def _own_key(file: Path) -> SigningKey:
    try:
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            # Of servers that start together, one makes it.
            with suppress(RefusedError), creating(file) as draft:
                draft.write_bytes(SigningKey.generate().pem())
    except OSError as error:
        hint = "make a key with `guard seal keygen`, and give it as --audit-key"
        raise InvalidInputError(f"can't write {file}: {error.strerror}; {hint}") from None
    return SigningKey.load(file)
