"""A cases file, checked and ready to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from guard.policy.source import Source
from guard.testing.gates import Gates
from guard.testing.spec import DECIDING
from worldstate_providers.documents import Path as KeyPath


@dataclass(frozen=True, eq=False)
class Step:
    path: KeyPath
    now: datetime | None
    advance: timedelta | None
    operation: str | None = None
    """None for a step that only moves the clock."""
    name: str | None = None
    request: Mapping[str, Any] = field(default_factory=dict)
    """Earlier decisions, approvals and seals still stand here by name."""
    given: list[dict[str, Any]] | None = None
    expected: Mapping[str, Any] = field(default_factory=dict)
    """By the file's own keys: expect, reason, findings, missing, changed, error and answer."""
    hash: str | None = None
    outcome: Mapping[str, Any] | None = None
    """The status and result to record once the call is allowed."""

    @property
    def decides(self) -> bool:
        return self.operation in DECIDING


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    path: KeyPath
    start: datetime
    steps: tuple[Step, ...]


@dataclass(frozen=True, eq=False)
class Suite:
    file: Path
    text: str
    source: Source
    gates: Gates
    cases: tuple[Case, ...]

    def line(self, path: KeyPath) -> int:
        return self.source.problem(path, "").line
