"""Regular expressions that are slow to compile, and that a short process may never use."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast


class _Deferred:
    def __init__(self, build: Callable[[], object]) -> None:
        self._build = cache(build)

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(self._build(), name)
        return found


def compiled_on_use(
    pattern: str, *flags: int, by: Callable[..., object] = re.compile
) -> re.Pattern[str]:
    """`re` takes milliseconds over each class of characters that spans a script such as Chinese."""
    return cast(re.Pattern[str], _Deferred(partial(by, pattern, *flags)))
