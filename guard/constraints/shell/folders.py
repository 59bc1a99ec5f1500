"""Follows the working folder through a command line, in which any `cd` may fail or be skipped."""

from guard.globs.full_paths import UNKNOWN

_MOST = 16
_CHAINS = ("&&", "|", "|&")


class Folders:
    """Those in which the next command may run."""

    def __init__(self, start: list[str]) -> None:
        self.current = start
        self.reached = start
        """All that this shell may have been in."""
        self._outer: list[tuple[list[str], list[str], str, bool]] = []
        self._last = ";"
        self._has_moved = False
        self._loops = 0

    def meet(self, mark: str) -> None:
        """An operator, a reserved word, or a parenthesis."""
        if mark == "(":
            self._outer.append((self.current, self.reached, self._last, self._has_moved))
            self._last, self._has_moved = ";", False
        elif mark == ")":
            self.current, self.reached, self._last, self._has_moved = self._outer.pop()
        elif mark != "\n" or self._last not in (*_CHAINS, "||", "!"):
            if mark not in _CHAINS or (mark != "&&" and self._has_moved):
                self.current = self.reached
            self._loops += (mark in ("while", "until", "for")) - (mark == "done")
            self._last, self._has_moved = mark, False

    def pass_command(self) -> None:
        self._last = ""

    def move(self, targets: list[str]) -> None:
        """Only an `&&` after a `cd` that surely ran, in this shell, shows that it has moved."""
        self.reached = list(dict.fromkeys([*self.reached, *targets]))
        if len(self.reached) > _MOST:
            self.reached = targets = [UNKNOWN]
        self.current = targets if self._last in (";", "\n", "&&") else self.reached
        self._has_moved = True

    @property
    def is_in_loop(self) -> bool:
        """A `cd` there also moves the commands that stand before it."""
        return self._loops > 0
