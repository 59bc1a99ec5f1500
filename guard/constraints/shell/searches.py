"""Which of the files in a folder a recursive command opens, or prints the names of."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from guard.constraints.shell.usage import Usage
from guard.constraints.shell.words import Word

_NAME = "-name"
# The endings of ripgrep's usual types. Any other type may be any file.
_TYPES = {
    **dict.fromkeys(("py", "python"), "py pyi"),
    **dict.fromkeys(("ts", "typescript"), "ts tsx cts mts"),
    **dict.fromkeys(("md", "markdown"), "md markdown mdown mdwn mdx mkd mkdn"),
    **{"js": "js jsx cjs mjs vue", "css": "css scss", "go": "go", "rust": "rs"},
}
_PRINTS = ("-print", "-print0", "-exec")
# Each `n` is a test of the name. No other test may be an alternative to one, or follow an action.
_NEEDS_A_NAME = re.compile(r"(?:!?\.)*(?:n|\(n(?:on)*\))(?:!?\.)*p?|\.*n(?:on)*")


class Search(NamedTuple):
    """A folder whose files are reached at any depth."""

    folder: str
    only: tuple[str, ...] = ()
    """Globs, of which a file's name must fit one."""
    ignore: tuple[str, ...] = ()
    """Globs of the files that are left out."""
    prune: tuple[str, ...] = ()
    """Globs of the folders that are left out."""
    sees_hidden: bool = True
    opens: bool = True
    passes_names: bool = False
    """Whether the files' names become words of a command."""
    follows_links: bool = True


def searched(usage: Usage, folders: list[str]) -> list[Search]:
    parts = usage.parts
    first = next((key for key in parts if key in ("only", "ignore")), "")
    only, ignore, prune = ([w.text for w in parts[key]] for key in ("only", "ignore", "prune"))
    negated = [glob[1:] for glob in only if glob.startswith("!")]
    only = [glob for glob in only if not glob.startswith("!")]
    hides = any(o.effect == "hidden" for found in usage.program.marks.values() for o in found)
    sees_hidden = bool(not hides or parts["hidden"] or only)
    # One glob may bring back what another left out. If grep's first leaves out, all else is in.
    ignore, prune = ([], prune) if only else (ignore + negated, prune + negated)
    if first == "ignore" or any(re.search(r"[/\\$`]", glob) for glob in only):
        only = []
    if parts["types"] and not parts["only"]:
        only, sees_hidden = globs_of([word.text for word in parts["types"]]), True
    has_choice = any(o.effect == "follows" for found in usage.program.marks.values() for o in found)
    follows = bool(parts["follows"]) or not has_choice
    search = Search("", (*only,), (*ignore,), (*prune,), sees_hidden, follows_links=follows)
    return [search._replace(folder=each) for each in folders]


def globs_of(types: Sequence[str]) -> list[str]:
    """Those of the files that ripgrep searches for these types."""
    return [f"*.{end}" if end else "*" for each in types for end in _TYPES.get(each, "").split(" ")]


def printed(words: Sequence[Word], folders: list[str]) -> list[Search] | None:
    """Those of `find` or `git ls-files`. None if it may print anything but their names."""
    values = [word.value for word in words]
    if any(each is None or each.startswith(("-printf", "-ls", "--format")) for each in values):
        return None
    shape, names = "", []
    for before, value in zip([None, *values], values, strict=False):
        if before == _NAME:
            names.append(str(value))
        elif value in _PRINTS:
            shape += "p"
            break
        elif value in (_NAME, "-o", "-or", "-not", "!", "(", ")", ","):
            shape += {_NAME: "n", "-o": "o", "-or": "o", "-not": "!"}.get(str(value), str(value))
        else:
            shape += "."
    is_last = sum(map(values.count, _PRINTS)) <= 1
    only = tuple(names) if is_last and _NEEDS_A_NAME.fullmatch(shape) else ()
    return [Search(each, only) for each in folders]
