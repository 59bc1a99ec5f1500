"""Writes a new cases file, from only those steps that pass."""

import json
import re
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from guard.common.errors import PolicyError
from guard.testing.load import read_suite
from guard.testing.run import Mismatch, run_case
from guard.testing.spec import VERSION, VERSION_KEY
from guard.testing.suite import Gates
from worldstate_providers.documents import MAX_DOCUMENT_BYTES
from worldstate_providers.exact import dumps

_PLAIN = re.compile(
    r"(?!(?:null|true|false|yes|no|on|off|y|n)\Z)[a-z_][\w-]*( [\w-]+)*", re.I | re.A
)
_MOST_RUNS = 6
_PIN_BYTES = 100


class CasesFile:
    """No case asks an evidence route, so a run needs no service."""

    def __init__(
        self, gates: Gates, policy: str | list[str], skip: Callable[[Mapping[str, Any], str], None]
    ) -> None:
        """`skip` is told each step that is left out, and why."""
        self._gates, self._skip = gates, skip
        self._head = (
            f"{VERSION_KEY}: {VERSION}\npolicy: {_flow(policy)}\nauto_repair: false\ncases:\n"
        )
        self._cases: list[str] = []
        self._checks: dict[str, Sequence[str]] = {}
        self._size = len(self._head.encode())
        self.pinned = 0

    def __len__(self) -> int:
        return len(self._cases)

    def add(self, name: str, steps: list[dict[str, Any]]) -> None:
        """A step that has a `hash` gets a `checks_hash` too. With no such step there is no case."""
        why = "the calls before it can't be made to pass"
        for _ in range(_MOST_RUNS):
            if not any("hash" in step for step in steps):
                return
            try:
                suite = read_suite(Path("cases.yaml"), self._head + _case(name, steps), self._gates)
            except PolicyError as error:
                at = _steps_at(self._head + _case(name, steps))
                failed = {
                    at(e.line): f"a cases file can't hold it: {e.message}" for e in error.problems
                }
            else:
                [case] = suite.cases
                result = run_case(suite, case, to_the_end=True)
                failed = {int(each.step.path[-1]): _why(each) for each in result.mismatches}
                if not failed:
                    pins = [result.hashes.get(each, {}) for each in case.steps]
                    steps = [
                        e | pin if "hash" in e else e for e, pin in zip(steps, pins, strict=True)
                    ]
                    if self._keep(name, steps, result.checks):
                        return
                    why = "the file is full"
                    break
            steps = list(self._without(steps, failed))
        for step in steps:
            self._skip(step, why)

    def text(self) -> str:
        return f"{self._head}{''.join(self._cases)}checks:\n{_listed(self._checks)}"

    def _keep(self, name: str, steps: list[dict[str, Any]], checks: Mapping[str, Any]) -> bool:
        pins = [step["checks_hash"] for step in steps if "hash" in step]
        new = {each: checks[each] for each in pins if each not in self._checks}
        size = len((text := _case(name, steps)).encode()) + len(_listed(new).encode())
        if self._size + size + _PIN_BYTES > MAX_DOCUMENT_BYTES:
            return False
        self._cases.append(text)
        self._checks |= new
        self._size, self.pinned = self._size + size, self.pinned + len(pins)
        return True

    def _without(
        self, steps: list[dict[str, Any]], failed: Mapping[int, str]
    ) -> Iterator[dict[str, Any]]:
        gone = {steps[at].get("name") for at in failed} - {None}
        for at, step in enumerate(steps):
            if at in failed:
                self._skip(step, failed[at])
            elif gone.isdisjoint([step.get("record_result"), step.get("approve")]):
                yield step


def _why(mismatch: Mismatch) -> str:
    if (decision := mismatch.decision) is None:
        return mismatch.differences[0].summary
    if mismatch.differences[0].key == "hash":
        return f"as a case it has another hash: {mismatch.differences[0].summary}"
    found = f": {decision.findings[0].message}" if decision.findings else ""
    expected = mismatch.step.expected
    was = expected.get("reason", "allowed")
    return f"it was {was}, but as a case it gets {decision.decision}{found}"


def _steps_at(text: str) -> Callable[[int], int]:
    """Gives the number of the step on a line."""
    starts = [at for at, line in enumerate(text.split("\n"), 1) if line.startswith("      - ")]
    return lambda line: max(bisect(starts, line) - 1, 0)


def _case(name: str, steps: list[dict[str, Any]]) -> str:
    lines = (
        f"      {' ' if at else '-'} {key}: {_flow(value)}\n"
        for step in steps
        for at, (key, value) in enumerate(step.items())
    )
    return f"  - name: {_flow(name)}\n    steps:\n{''.join(lines)}"


def _listed(checks: Mapping[str, Sequence[str]]) -> str:
    return "".join(f"  {_flow(key)}: {_flow(list(names))}\n" for key, names in checks.items())


def _flow(value: Any) -> str:
    """YAML on one line, which is read back as the same value."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(each)}" for k, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return dumps(value)
    if _PLAIN.fullmatch(value):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)
