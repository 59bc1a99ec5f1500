"""What an analysis says."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from guard.analysis.witness import Witness

Verdict = Literal["confirmed", "possible", "none", "limit"]

_MOST_NAMED = 10
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    summary: str
    witness: Witness | None = None
    depends_on: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    findings: Sequence["Answer"] | None = None

    def to_dict(self) -> dict[str, Any]:
        listed = self.findings
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "witness": self.witness and self.witness.to_dict(),
            "depends_on": list(self.depends_on),
            **self.details,
            **({} if listed is None else {"findings": [each.to_dict() for each in listed]}),
        }

    def witnesses(self) -> dict[str, Witness]:
        """By their summaries."""
        return {each.summary: each.witness for each in self.findings or [self] if each.witness}


def named(measurements: Iterable[str]) -> list[str]:
    """Few and short enough to read."""
    names = list(dict.fromkeys(measurements))
    short = [name[:_LONGEST_NAME] + "…" * (len(name) > _LONGEST_NAME) for name in names]
    more = [f"and {len(short) - _MOST_NAMED} more"] * (len(short) > _MOST_NAMED)
    return short[:_MOST_NAMED] + more
