"""Reads lines of bounded length, and writes files so that nobody ever sees half of one."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from guard.common.errors import RefusedError


def read_line(file: BinaryIO, room: int) -> bytes:
    """The next line. Of one that doesn't fit, the start is given and the rest is passed over."""
    line = rest = file.readline(room)
    while len(rest) == room and not rest.endswith(b"\n"):
        rest = file.readline(room)
    return line


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that only its owner can read. It takes `path` if the block raises nothing."""
    handle, name = tempfile.mkstemp(".tmp", f".{path.name}.", path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def creating(path: Path) -> Iterator[Path]:
    """An empty file that only its owner can read. It becomes `path` once it is whole and on disk.

    Raises `RefusedError` rather than replace a file.
    """
    taken = RefusedError("not_written", f"{path} already exists; name a new file")
    if os.path.lexists(path):
        raise taken
    if not path.parent.is_dir():
        raise RefusedError("not_written", f"{path} can't be written: there is no such folder")
    handle, name = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    os.close(handle)
    try:
        yield (draft := Path(name))
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        with _locked(path.parent):
            if os.path.lexists(path):
                raise taken
            draft.rename(path)
    finally:
        Path(name).unlink(missing_ok=True)


def replace_file(path: Path, expected: bytes | None, content: bytes) -> None:
    """Save an edit durably, if the file still holds `expected`, or for None is still missing.

    Its permissions stay, and a symbolic link stays one. Raises `RefusedError`.
    """
    try:
        target = Path(os.path.realpath(path))
        with _locked(target.parent), replacing(target) as file:
            if target.exists():
                _copy_permissions(target, file.fileno())
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            # An editor takes no lock, so this comes as late as it can.
            if (target.read_bytes() if target.exists() else None) != expected:
                message = f"{path} changed while it was being edited; nothing was written"
                raise RefusedError("base_moved", message)
    except OSError as error:
        raise RefusedError("not_written", f"{path} can't be written: {error.strerror}") from None


def _copy_permissions(target: Path, handle: int) -> None:
    status = target.stat()
    # A rename would replace a file that its owner has made read-only.
    if not os.access(target, os.W_OK):
        raise PermissionError(13, "it is read-only")
    if sys.platform != "win32":
        # Only root can give a file away, but any member can give it to the group.
        for owner in (-1, status.st_uid):
            with suppress(PermissionError):
                os.fchown(handle, owner, status.st_gid)
        os.fchmod(handle, stat.S_IMODE(status.st_mode))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Writers take turns, and a rename is on the disk before its writer's turn ends."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
        # The file has been replaced by now, and some file systems can't sync a folder.
        with suppress(OSError):
            os.fsync(handle)
    finally:
        os.close(handle)
