"""The installed hook. It hands an event to the resident gate, or else decides it itself.

It is run by its path, with `python -E -P -S`, twice for each tool call. So it imports only
modules that are built in, until it has to start the resident gate or do without it.
"""

# Importing pathlib would take longer than all the rest.
# ruff: noqa: PTH100, PTH103, PTH108, PTH109, PTH111, PTH116, PTH117, PTH118, PTH119, PTH120, PTH123

import _socket
import _thread
import marshal
import os
import sys
import time

BLOCKS = 2
"""The only status that every host takes for "don't run the call"."""
DEADLINE_SECONDS = 20
IDLE_VARIABLE = "SEALGUARD_HOOK_IDLE_SECONDS"
HAS_UNIX_SOCKETS = hasattr(_socket, "AF_UNIX")
NONCE_BYTES = 16
END = ";"
"""The rest of the installed command is for sh and PowerShell, and cmd passes it on."""

_PROTOCOL = "1"
_MOST_READ = 64 * 1024 * 1024 + 1
_GREETING_SECONDS = 2
_START_SECONDS = 3
_RETRY_SECONDS = 30
# Libraries read these once, or when they please, so a resident gate serves one set of values.
_FIXED = ("SEALGUARD_", "PG", "SSL_", "XDG_DATA_HOME", "TZ", "PYTHONTZPATH", "LC_ALL", "LC_CTYPE")


def private_folder() -> str:
    """Beside the default store, and never in /tmp, where a host's sandbox lets commands write."""
    usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Application Support"}
    given = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_STATE_HOME", "")
    home = os.path.expanduser(usual.get(sys.platform, "~/.local/state"))
    return os.path.join(given if os.path.isabs(given) else home, "sealguard", "resident")


def is_private(folder: str) -> bool:
    """On Windows, the user's profile is."""
    status = os.stat(folder)
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o77)


def identity() -> str:
    """All that a hook must have in common with the resident gate that serves it."""
    fixed = sorted(f"{name}={it}" for name, it in os.environ.items() if name.startswith(_FIXED))
    return "\0".join([_PROTOCOL, sys.executable, sys.version, os.path.abspath(__file__), *fixed])


def address() -> str:
    """The resident gate's socket, or where there are none, the file that holds its port."""
    number = int.from_bytes(identity().encode(errors="backslashreplace")) % (2**40 - 87)
    return os.path.join(private_folder(), f"gate-{number:010x}")


def in_folder_of(path: str, use: object) -> None:
    """Binds or connects by the bare name, since a socket's path has room for 103 bytes."""
    assert callable(use)
    here = os.getcwd()
    os.chdir(os.path.dirname(path))
    try:
        use(os.path.basename(path))
    finally:
        os.chdir(here)


def is_own_peer(peer: _socket.socket) -> bool:
    """Where the system can't say, the proofs alone do."""
    if sys.platform != "linux" or not HAS_UNIX_SOCKETS:
        return True
    credentials = peer.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[4:8], sys.byteorder) == os.geteuid()


def proof_file(path: str, port: int, nonce: bytes) -> str:
    """Each side shows that it can write to the private folder, which a sandboxed command can't.

    The gate removes a file that the hook has named, and the hook makes one that the gate names.
    """
    return f"{path}.{port}.{nonce.hex()}"


def create(path: str) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def remove(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True


def read_exactly(peer: _socket.socket, size: int) -> bytearray:
    view = memoryview(data := bytearray(size))
    while view:
        if not (count := peer.recv_into(view)):
            raise ConnectionResetError
        view = view[count:]
    return data


def send(peer: _socket.socket, *message: object) -> None:
    data = marshal.dumps(message)  # type: ignore[arg-type]
    peer.sendall(len(data).to_bytes(4) + data)


def receive(peer: _socket.socket) -> tuple:  # type: ignore[type-arg]
    return tuple(marshal.loads(read_exactly(peer, int.from_bytes(read_exactly(peer, 4)))))


def connect(path: str) -> _socket.socket:
    """To a resident gate that is the user's own, and awake. Raises `OSError`."""
    if not is_private(os.path.dirname(path)):
        raise PermissionError(f"others can use {os.path.dirname(path)}")
    peer, port = _socket.socket(_socket.AF_UNIX if HAS_UNIX_SOCKETS else _socket.AF_INET), 0
    proof = ""
    try:
        peer.settimeout(_GREETING_SECONDS)
        if HAS_UNIX_SOCKETS:
            in_folder_of(path, peer.connect)
        else:
            with open(path, "rb") as file:
                port = int.from_bytes(file.read(2))
            peer.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            peer.connect(("127.0.0.1", port))
        create(proof := proof_file(path, port, nonce := os.urandom(NONCE_BYTES)))
        peer.sendall(nonce)
        challenge = bytes(read_exactly(peer, NONCE_BYTES))
        if os.path.lexists(proof) or not is_own_peer(peer):
            raise ConnectionRefusedError
        create(proof_file(path, port, challenge))
    except OSError:
        peer.close()
        remove(proof)
        raise
    peer.settimeout(None)
    return peer


def _started(path: str) -> _socket.socket | None:
    """Of the hooks that race, one starts the gate, and all wait a moment for it."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    if not is_private(os.path.dirname(path)):
        return None
    marker = f"{path}.starting"
    if _age(marker) > _RETRY_SECONDS:
        remove(marker)
    try:
        create(marker)
    except FileExistsError:
        pass
    else:
        if peer := _reached(path):  # It came up after this hook had looked.
            remove(marker)
            return peer
        _spawn(path)
    while _age(marker) < _START_SECONDS:
        time.sleep(0.02)
    return _reached(path)


def _age(path: str) -> float:
    try:
        return abs(time.time() - os.stat(path).st_mtime)
    except FileNotFoundError:
        return _RETRY_SECONDS


def _reached(path: str) -> _socket.socket | None:
    try:
        return connect(path)
    except TimeoutError:
        remove(path)  # It has stalled. If it ever wakes, it sees that it was replaced.
    except OSError:
        pass
    return None


def _spawn(path: str) -> None:
    import subprocess

    subprocess.Popen(
        [sys.executable, "-E", "-P", "-S", sys.argv[0], "--resident"],
        cwd=os.path.dirname(path),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _ask_resident(words: list[str], event: bytes) -> tuple[int, str] | None:
    """None leaves it to this process. A gate that died may have decided: the call's id is kept."""
    # A Python provider may count on a process of its own.
    if os.environ.get(IDLE_VARIABLE) == "0" or any(e.startswith("--provider") for e in words):
        return None
    try:
        folder, path = os.getcwd(), address()
        if not (peer := os.path.isabs(path) and (_reached(path) or _started(path))):
            return None
        send(peer, identity(), words, folder, dict(os.environ), event)
        if not (answer := receive(peer)):
            return None
        peer.sendall(b".")
    except OSError:
        return None
    return answer[0], answer[1]


def _find_packages() -> None:
    import site

    site.main()
    root = os.path.abspath(os.path.join(__file__, "../../../.."))
    if root not in sys.path:
        sys.path.insert(0, root)  # The gate is the one that this file came with.


def _finish(status: int, text: str) -> None:
    data = text.encode(errors="backslashreplace")
    try:
        while data:
            data = data[os.write(2 if status else 1, data) :]
    finally:
        os._exit(BLOCKS if data else status)


def block_after(seconds: float) -> _thread.LockType:
    """Exits unless the lock is released in time: after its own timeout, a host may run the call."""

    def watch() -> None:
        if not in_time.acquire(timeout=seconds):
            _finish(BLOCKS, f"Sealguard can't go on: no decision within {seconds:g} seconds\n")

    (in_time := _thread.allocate_lock()).acquire()
    _thread.start_new_thread(watch, ())
    return in_time


def read_input() -> bytes:
    """Enough to tell that an event is too large."""
    return sys.stdin.buffer.read(_MOST_READ)


def unescaped(word: str) -> str:
    """`+20+` is a space: no way of quoting means the same in sh, PowerShell and cmd."""
    return "".join(chr(int(e, 16)) if at % 2 else e for at, e in enumerate(word.split("+")))


def _answer(words: list[str]) -> tuple[int, str]:
    words = [unescaped(each) for each in words[: [*words, END].index(END)]]
    given = (each.partition("=")[2] for each in words if each.startswith("--deadline="))
    block_after(float(next(given, DEADLINE_SECONDS)))
    if answer := _ask_resident(words, event := read_input()):
        return answer
    _find_packages()
    from guard.integrations.hooks.answering import Setup, answer_alone

    return answer_alone(Setup.of(words), event)


if __name__ == "__main__":
    if sys.argv[1:] == ["--resident"]:
        _find_packages()
        from guard.integrations.hooks.resident import serve

        serve()
    try:
        _finish(*_answer(sys.argv[1:]))
    except BaseException as error:
        _finish(BLOCKS, f"Sealguard can't go on: {type(error).__name__}: {error}\n")
