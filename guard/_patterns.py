"""Regular expressions that are slow to compile, and that a short process may never use."""

import re
from typing import Any, cast


class _Deferred:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(*self._source), name)
        return found


def compiled_on_use(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """`re` takes milliseconds over each class of characters that spans a script such as Chinese."""
    return cast(re.Pattern[str], _Deferred(pattern, flags))
