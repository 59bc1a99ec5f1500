"""Finds the providers that a command line names as `module:name`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from guard.common.errors import InvalidInputError
from worldstate_providers import Provider


def import_providers(names: Iterable[str], *, looks_here: bool = True) -> list[Provider]:
    """Each is a provider, a list of them, or a function that gives either.

    With `looks_here`, a module that isn't installed is looked for in the current folder.
    """
    return [provider for name in dict.fromkeys(names) for provider in _imported(name, looks_here)]


def _imported(name: str, looks_here: bool) -> Iterator[Provider]:
    if not all(name.partition(":")):
        raise InvalidInputError(f"--provider takes MODULE:NAME, not {name[:80]!r}")
    if looks_here and (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        with redirect_stdout(sys.stderr):  # Standard output may carry a protocol.
            found = resolve_name(name)
            if isinstance(found, type) or (callable(found) and not _is_provider(found)):
                found = found()
    except (Exception, SystemExit) as error:
        raise InvalidInputError(f"--provider {name}: {type(error).__name__}: {error}") from error
    for each in found if isinstance(found, (list, tuple)) else [found]:
        if not _is_provider(each):
            hint = "it needs `predicates`, `fetch` and `afetch`, as a CallableProvider has"
            raise InvalidInputError(f"--provider {name}: a {type(each).__name__} won't do; {hint}")
        yield each


def _is_provider(found: Any) -> bool:
    return all(hasattr(found, each) for each in ("predicates", "fetch", "afetch"))
