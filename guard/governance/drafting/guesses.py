"""What an argument's name suggests that it holds. A guess only ever narrows a draft."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

from guard.governance.drafting.writing import is_plain

Kind: TypeAlias = Literal["path", "http", "sql", "shell", "secret", "amount"]

_ENDINGS: dict[Kind, tuple[str, ...]] = {
    "secret": (
        *("password", "passphrase", "secret", "credentials", "pin", "cvv", "card_number"),
        *("api_key", "apikey", "private_key", "secret_key"),
        *("access_token", "api_token", "auth_token", "refresh_token"),
    ),
    "amount": ("amount", "price", "total", "cents", "quantity"),
    "path": ("path", "paths", "directory", "dir", "filename"),
    "http": ("url",),
    "sql": ("sql",),
    "shell": ("command", "cmd"),
}


def kind_of(tool: str, argument: str) -> Kind | None:
    if not is_plain(argument):
        return None
    words = _words(argument)
    if words == "_token":  # Not `page_token`.
        return "secret"
    if words == "_query" and "sql" in tool.lower():
        return "sql"
    endings = ((kind, ending) for kind, listed in _ENDINGS.items() for ending in listed)
    return next((kind for kind, ending in endings if words.endswith(f"_{ending}")), None)


def among(tool: str, arguments: Iterable[str], kind: Kind) -> list[str]:
    return [name for name in arguments if kind_of(tool, name) == kind]


def _words(name: str) -> str:
    return "_" + re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
