"""Puts a policy's files on the disk, so that no reader takes half of a change for a policy."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from guard.common.errors import RefusedError
from guard.common.files import replace_file
from guard.globs import is_glob
from guard.governance.texts import decoded, encoded_like, read_bytes, with_line_ends
from guard.policy.files import Files
from guard.policy.finding import find

_UNDER_WAY = b"# This policy's files were being rolled back. Run `guard config rollback` again.\n"


class Saving:
    def __init__(self, files: Files, seen: Files, own: Collection[str], max_bytes: int) -> None:
        """`seen` is what the disk held just now. Only its files and the `own` are replaced."""
        self._old: dict[str, bytes | None] = {}
        self._new: dict[str, bytes | None] = {}
        """What is to change. None is no file."""
        texts = {}
        for name in (*files.texts, *_strays(files)):
            self._old[name] = old = read_bytes(Path(files.path(name)), max_bytes)
            was, text = None if old is None else decoded(old), files.texts.get(name)
            if name in seen.texts and was != seen.texts[name]:
                raise RefusedError("base_moved", f"{name} is being edited; nothing was written")
            if was is not None and text is not None and with_line_ends(was) == with_line_ends(text):
                texts[name] = was
                continue
            if was is not None and name not in seen.texts and name not in own:
                message = f"{name} is not of the policy in force, and is in the way; move it first"
                raise RefusedError("not_written", message)
            self._new[name] = new = None if text is None else encoded_like(old, text)
            texts |= {} if new is None else {name: decoded(new)}
        self.files = replace(files, texts=texts)
        """With each file's own BOM and line ends."""
        olds = {name: decoded(old) for name, old in self._old.items() if old is not None}
        self.replaced = replace(seen, texts={**seen.texts, **olds})

    def write(self) -> None:
        """Raises `RefusedError`, once it has put back what it had written."""
        root, steps = self.files.root, list(self._new.items())
        if len(steps) > 1:
            # Until the last step the policy doesn't load, even after a crash.
            last = root, self._new.get(root, self._old[root])
            steps = [(root, _UNDER_WAY), *(step for step in steps if step[0] != root), last]
        held, done = dict(self._old), list[str]()
        try:
            for name, content in steps:
                self._put(name, held[name], content)
                held[name] = content
                done.append(name)
        except RefusedError:
            for name in reversed(done):
                self._put(name, held[name], self._old[name])
            raise

    def _put(self, name: str, expected: bytes | None, content: bytes | None) -> None:
        path = Path(self.files.path(name))
        try:
            if content is None:
                path.unlink()
                return
            if expected is None and name != self.files.root:
                path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, expected, content)
            if expected is None and self._old[self.files.root] is not None:
                # Whoever can read the policy must be able to read all of it.
                path.chmod(Path(self.files.path(self.files.root)).stat().st_mode & 0o777)
        except OSError as error:
            message = f"{path} can't be written: {error.strerror}"
            raise RefusedError("not_written", message) from None


def _strays(files: Files) -> Iterator[str]:
    """The files that have come under its globs since, and would join it at the next load."""
    known = {os.path.realpath(files.path(name)) for name in files.texts}
    for including, paths in files.found.items():
        for glob in filter(is_glob, paths):
            with suppress(ValueError):  # Its folder is gone.
                for name in find(files.folder, including, glob):
                    if (real := os.path.realpath(files.path(name))) not in known:
                        known.add(real)
                        yield name
