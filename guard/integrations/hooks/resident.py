"""The resident gate: a process that answers the hooks' events, so that each needn't load a gate.

It takes one event at a time, in that hook's folder and environment. An event that it can't take
at once goes back to its hook, which decides it in its own process.
"""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn

import guard
from guard.integrations.hooks import client
from guard.integrations.hooks.answering import Setup, answer, blocked, skip_pydantic_plugins

_IDLE_SECONDS = 600
_TICK_SECONDS = 0.5
_TURN_SECONDS = 2
_PEER_SECONDS = 10
_STUCK_SECONDS = 90
"""Past any hook's deadline."""


class _Code:
    """The files that this process runs, to tell when they have been upgraded."""

    def __init__(self) -> None:
        package = Path(guard.__file__).parent
        folders = [package, package.with_name("worldstate_providers"), package.with_name("rules")]
        kinds = (".py", ".lp", ".yaml")
        self._paths = [str(e) for each in folders for e in each.rglob("*") if e.suffix in kinds]
        # A library's upgrade shows in the folder that holds it.
        self._paths += [each for each in sys.path if each.endswith("-packages")]
        self._first = self._stamps()

    def has_changed(self) -> bool:
        return self._stamps() != self._first

    def _stamps(self) -> list[object]:
        try:
            found = map(os.stat, self._paths)
            return [(each.st_mtime_ns, each.st_size, each.st_ino) for each in found]
        except OSError:
            return []


class Resident:
    def __init__(self) -> None:
        self._path, self._identity, self._code = client.address(), client.identity(), _Code()
        self._idle_seconds = float(os.environ.get(client.IDLE_VARIABLE) or _IDLE_SECONDS)
        self._worker = ThreadPoolExecutor(1)
        self._gates: Any = None
        self._last_event = time.monotonic()
        self._busy_since: float | None = None
        self._is_ending = False
        self._listener, self._port = self._listen()
        self._bound = self._socket_now()
        client.remove(f"{self._path}.starting")

    def run(self) -> None:
        self._listener.settimeout(_TICK_SECONDS)
        visits: list[threading.Thread] = []
        while self._is_wanted():
            with suppress(TimeoutError, ConnectionError):
                visit = threading.Thread(target=self._visit, args=self._listener.accept()[:1])
                visit.start()
                visits = [visit, *(each for each in visits if each.is_alive())]
        self._end()
        self._listener.close()
        # What is under way may finish. What never will, its hook has blocked by then.
        last = time.monotonic() + _STUCK_SECONDS
        for each in visits:
            each.join(max(0, last - time.monotonic()))
        if self._gates:
            wait([self._worker.submit(self._gates.close)], _PEER_SECONDS)

    def _listen(self) -> tuple[socket.socket, int]:
        """The address is taken in one step, from a gate that has died or stalled if need be."""
        draft, port = f"{self._path}.{os.getpid()}", 0
        client.remove(draft)
        if client.HAS_UNIX_SOCKETS:
            client.in_folder_of(draft, (listener := socket.socket(socket.AF_UNIX)).bind)
            listener.listen(socket.SOMAXCONN)
        else:
            port = (listener := socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            Path(draft).write_bytes(port.to_bytes(2))
        Path(draft).chmod(0o600)
        Path(draft).replace(self._path)
        return listener, port

    def _socket_now(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = Path(self._path).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def _is_wanted(self) -> bool:
        since = self._busy_since
        limit = _STUCK_SECONDS if since else self._idle_seconds
        is_due = time.monotonic() - (since or self._last_event) > limit
        return not (is_due or self._is_ending) and self._socket_now() == self._bound

    def _end(self) -> None:
        self._is_ending = True
        if self._socket_now() == self._bound:
            client.remove(self._path)

    def _visit(self, peer: socket.socket) -> None:
        with peer, suppress(OSError):
            peer.settimeout(_PEER_SECONDS)
            if not self._is_a_hook(peer):
                return
            identity, *request = client.receive(peer)
            if not request:  # `guard hook status` is asking.
                client.send(peer, os.getpid())
            elif identity != self._identity:
                client.send(peer)
            else:
                self._reply(peer, request)

    def _is_a_hook(self, peer: socket.socket) -> bool:
        def proof(nonce: bytes | bytearray) -> str:
            return client.proof_file(self._path, self._port, bytes(nonce))

        nonce = client.read_exactly(peer, client.NONCE_BYTES)
        if not (client.is_own_peer(peer) and client.remove(proof(nonce))):
            return False
        peer.sendall(challenge := os.urandom(client.NONCE_BYTES))
        try:
            peer.recv(1, socket.MSG_PEEK)
        finally:
            is_proven = client.remove(proof(challenge))
        return is_proven

    def _reply(self, peer: socket.socket, request: list[Any]) -> None:
        turn = self._worker.submit(self._answer, *request)
        wait([turn], _TURN_SECONDS)
        said, take_back = ((), None) if turn.cancel() else turn.result()
        try:
            client.send(peer, *said)
            client.read_exactly(peer, 1)
        except ConnectionError:  # The hook has given up, and so has blocked the call.
            if take_back:
                self._worker.submit(take_back).result()

    def _answer(
        self, words: list[str], folder: str, environment: dict[str, str], event: bytes
    ) -> tuple[tuple[object, ...], Callable[[], None] | None]:
        """What to tell the hook, and how to undo it. Nothing leaves the event to the hook."""
        if self._code.has_changed():
            self._end()
            return (), None
        self._busy_since = time.monotonic()
        try:
            if not _take_on(folder, environment):
                return (), None
            from guard.integrations.hooks.gates import Gates
            from guard.integrations.hooks.handler import Hook

            self._gates = self._gates or Gates()
            if not (gate := self._gates.get(setup := Setup.of(words))):
                return (), None
            said = answer(hook := Hook(gate, setup), event)
            self._worker.submit(hook.finish)
            return said, hook.take_back
        except BaseException as error:
            return blocked(error), None
        finally:
            self._last_event, self._busy_since = time.monotonic(), None
            with suppress(OSError):  # On Windows, nobody can remove a process's folder.
                os.chdir(Path(self._path).anchor)


def _take_on(folder: str, environment: dict[str, str]) -> bool:
    try:
        os.chdir(folder)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment.items() - os.environ.items())
    except (OSError, ValueError):
        return False
    skip_pydantic_plugins()
    return True


def serve() -> NoReturn:
    try:
        Resident().run()
    finally:
        os._exit(0)  # A thread may be stuck.


def addresses() -> list[str]:
    """Hooks whose Python or environment differs have a resident gate each."""
    return sorted(map(str, Path(client.private_folder()).glob(f"gate-{'?' * 10}")))


def ask_process_id(address: str) -> int:
    """Raises `OSError`."""
    with closing(client.connect(address)) as peer:
        peer.settimeout(_PEER_SECONDS)
        client.send(peer, "")
        return int(client.receive(peer)[0])


def dismiss() -> None:
    """Each resident gate exits once its socket has gone. The next event starts another."""
    for each in addresses():
        client.remove(each)
