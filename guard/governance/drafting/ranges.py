"""How far a tool's arguments have ranged. Of their text, only hosts and a folder are kept."""

import keyword
import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any

import ada_url

from guard.governance.drafting.guesses import amounts_among, kind_of
from guard.governance.drafting.writing import AMOUNT_NOTE, MOST_ARGUMENTS, brief, is_plain, quoted

_MOST_HOSTS = 10
_LONGEST_NUMBER = 30


class Ranges:
    """A bound is suggested only if every call had the argument, and was within it."""

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self._calls = 0
        self._given: Counter[str] = Counter()
        self._bounded: Counter[str] = Counter()
        self._numbers: dict[str, tuple[int | Decimal, int | Decimal]] = {}
        self._hosts: dict[str, set[str]] = {}
        self._folders: dict[str, str] = {}

    def add(self, arguments: Mapping[str, Any]) -> None:
        self._calls += 1
        for name, value in arguments.items():
            if name in self._given or len(self._given) < MOST_ARGUMENTS:
                self._given[name] += 1
                self._bounded[name] += self._widen(name, value)

    def _widen(self, name: str, value: Any) -> bool:
        match kind_of(self.tool, name), value:
            case "http", str() if ada_url.check_url(value):
                hosts, host = self._hosts.setdefault(name, set()), ada_url.URL(value).hostname
                if is_plain(host) and len(hosts) < _MOST_HOSTS:
                    hosts.add(host)
                return host in hosts
            case "path", str() if value.startswith("/"):
                folder = posixpath.dirname(posixpath.normpath(value))
                self._folders[name] = posixpath.commonpath(
                    [self._folders.get(name, folder), folder]
                )
                return is_plain(self._folders[name])
            case None | "amount", int() | Decimal() if not isinstance(value, bool):
                least, most = self._numbers.get(name, (value, value))
                self._numbers[name] = min(least, value), max(most, value)
                return is_plain(name) and len(str(value)) <= _LONGEST_NUMBER
        return False

    def notes(self, secrets: Collection[str]) -> Iterator[str]:
        if names := [brief(name) for name in self._given if name not in secrets]:
            yield f"Arguments: {', '.join(names)}"
        if amounts_among(self.tool, self._numbers):
            yield AMOUNT_NOTE

    def suggestions(self, secrets: Collection[str]) -> dict[str, Any]:
        names = [name for name, count in self._bounded.items() if count == self._calls]
        names = [name for name in names if name not in secrets]
        constraints: dict[str, Any] = {}
        if urls := [name for name in names if name in self._hosts]:
            hosts = {host for name in urls for host in self._hosts[name]}
            constraints["http"] = {"argument": urls, "hosts": sorted(hosts)}
        if paths := [name for name in names if self._folders.get(name, "/") != "/"]:
            roots = {self._folders[name] for name in paths}
            constraints["path"] = {"argument": paths, "roots": sorted(roots)}
        bounds = [
            f"{self._floor(name, least)} {expression_for(name)} <= {most}"
            for name, (least, most) in self._numbers.items()
            if name in names
        ]
        suggested = {"constraints": constraints, "preconditions": bounds}
        return {key: value for key, value in suggested.items() if value}

    def _floor(self, name: str, least: int | Decimal) -> str:
        """That a negative amount once got through is no reason to let the next one."""
        return "0 <" if least <= 0 and kind_of(self.tool, name) == "amount" else f"{least} <="


def expression_for(name: str) -> str:
    is_a_word = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"args.{name}" if is_a_word and name[0] != "_" else f"args[{quoted(name)}]"
