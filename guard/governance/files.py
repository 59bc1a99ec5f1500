"""Replaces a policy file in one step, and only if it still holds what the writer has seen."""

import hashlib
import os
import re
import stat
import sys
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from guard.common.errors import RefusedError

_LINE_END = re.compile(r"\r\n?|\n")


def with_line_ends(text: str, line_end: str = "\n") -> str:
    return _LINE_END.sub(line_end, text.removeprefix("\ufeff"))


def revision_of(text: str) -> str:
    """Names a text, comments and all, whatever its BOM and line ends."""
    return hashlib.sha256(with_line_ends(text).encode()).hexdigest()[:16]


def read_bytes(path: Path, max_bytes: int) -> bytes | None:
    """Enough to tell whether the file has changed. None if it can't be read."""
    try:
        with path.open("rb") as file:
            return file.read(max_bytes + 1)
    except OSError:
        return None


def encoded_like(model: bytes | None, text: str) -> bytes:
    """The text with the BOM and line ends of the file that it replaces."""
    model, text = model or b"", text.removeprefix("\ufeff")
    if len(line_ends := set(_LINE_END.findall(model.decode(errors="replace")))) == 1:
        text = with_line_ends(text, line_ends.pop())
    return BOM_UTF8 * model.startswith(BOM_UTF8) + text.encode()


def replace_file(path: Path, expected: bytes | None, content: bytes) -> None:
    """`expected` is None for a file that should not be there. A symbolic link stays one."""
    try:
        target = Path(os.path.realpath(path))
        with _locked(target.parent):
            _replace(target, expected, content)
    except OSError as error:
        raise RefusedError("not_written", f"{path} can't be written: {error.strerror}") from None


def _replace(target: Path, expected: bytes | None, content: bytes) -> None:
    handle, name = tempfile.mkstemp(".tmp", f".{target.name}.", target.parent)
    spare = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            if target.exists():
                _copy_permissions(target, spare)
            file.write(content)
            file.flush()
            os.fsync(handle)
        # An editor takes no lock, so this comes as late as it can.
        is_same = not target.exists() if expected is None else target.read_bytes() == expected
        if not is_same:
            raise RefusedError("base_moved", f"{target.name} has been edited; nothing was written")
        spare.replace(target)
    finally:
        spare.unlink(missing_ok=True)


def _copy_permissions(target: Path, spare: Path) -> None:
    status = target.stat()
    # A rename would replace a file that its owner has made read-only.
    if not os.access(target, os.W_OK):
        raise PermissionError(13, "it is read-only")
    if sys.platform != "win32":
        # Only root can give a file away, but any member can give it to the group.
        for owner in (-1, status.st_uid):
            with suppress(PermissionError):
                os.chown(spare, owner, status.st_gid)
    spare.chmod(stat.S_IMODE(status.st_mode))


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
