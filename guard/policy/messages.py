"""A condition's `message`, and the arguments that it quotes as `{args.name}`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from guard.common.errors import TextError
from guard.common.render import safe
from guard.common.wording import brief
from guard.conditions import nodes
from guard.redaction.withheld import MASK, Withheld, filled, touches

# Any other braces, doubled ones too, are the author's own text.
_QUOTE = re.compile(r"(?<!\{)\{\s*args(?=[.\[])([^{}]*)(\}?)")
_STEP = re.compile(r"""\.([\w-]+)|\[(?:(-?[0-9]{1,9})|"([^"]*)"|'([^']*)')\]""")
_HINT = 'a message quotes only an argument: {args.order}, {args.items[0].id} or {args["a b"]}'
_ABSENT = "(not given)"
_LONGEST = 100


def quotes(message: str) -> Iterator[nodes.Node]:
    """Each as the expression that would read it. Raises `TextError` for one that is malformed."""
    for found in _QUOTE.finditer(message):
        if not found[2] or (keys := _keys(found[1])) is None:
            raise TextError(f"can't quote {brief(found[0])}", _HINT)
        node: nodes.Node = nodes.CallPart("args")
        for key in keys:
            node = nodes.Access(node, nodes.Constant(key))
        yield node


def with_arguments(message: str, arguments: dict[str, Any], withheld: Withheld) -> str:
    """`arguments` are those that remain after redaction."""

    def quoted(found: re.Match[str]) -> str:
        if not found[2] or (keys := _keys(found[1])) is None:
            return found[0]
        value: Any = filled(arguments, withheld, MASK) if withheld else arguments
        for key in keys:
            holder: Any = list if type(key) is int else dict
            if type(value) is not holder:
                return MASK if value == MASK else _ABSENT
            try:
                value = value[key]
            except LookupError:
                return MASK if touches(withheld, list(map(str, keys))) else _ABSENT
        text = value if type(value) is str and value else brief(value)
        return safe(text[:_LONGEST]) + "…" * (len(text) > _LONGEST)

    return _QUOTE.sub(quoted, message) if "{" in message else message


@lru_cache(maxsize=1024)
def _keys(path: str) -> tuple[str | int, ...] | None:
    if _STEP.sub("", path).strip():
        return None
    return tuple(
        int(step[2]) if step[2] else "".join(step.groups("")) for step in _STEP.finditer(path)
    )
