"""Checks that the providers share, of their settings and of their answers."""

from collections.abc import Iterable, Mapping
from decimal import Decimal

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from worldstate_providers.protocol import ProviderError
from worldstate_providers.state import WorldState

MAX_TIMEOUT_SECONDS = 3600
_PROBLEMS_SHOWN = 3
_TIME = "expected an ISO 8601 time with a zone, such as 2026-01-31T09:30:00Z"


def check_predicates(predicates: Iterable[str] | None) -> tuple[str, ...] | None:
    if predicates is None:
        return None
    if isinstance(predicates, str):
        raise ValueError(f"predicates is a list of names: write [{predicates!r}]")
    names = tuple(predicates)
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError("each of predicates must be a name")
    return names


def check_timeout(seconds: float | Decimal) -> float:
    if type(seconds) not in (int, float, Decimal) or not 0 < float(seconds) <= MAX_TIMEOUT_SECONDS:
        raise ValueError(f"timeout_seconds must be above 0 and at most {MAX_TIMEOUT_SECONDS}")
    return float(seconds)


def read_state(data: object, origin: str, *, name_keys: bool = True) -> WorldState:
    """Validate an answer. The error quotes no value, and unknown keys only with `name_keys`."""
    if not isinstance(data, Mapping):
        raise ProviderError(f"{origin} is not an object with `claims`")
    try:
        return WorldState.model_validate(dict(data))
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)
    shown = [_describe(problem, name_keys) for problem in problems[:_PROBLEMS_SHOWN]]
    if len(problems) > _PROBLEMS_SHOWN:
        shown.append(f"and {len(problems) - _PROBLEMS_SHOWN} more")
    raise ProviderError(f"{origin} is not a world state: {'; '.join(shown)}")


def _describe(problem: ErrorDetails, name_keys: bool) -> str:
    steps = [step for step in problem["loc"] if step not in ("<text>", "<object>", "<any>")]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        key = str(steps.pop())
        message = f"unknown key {key[:40]!r}" if name_keys else "unknown key"
    elif problem["type"] == "tuple_type":
        message = "expected a list"
    elif problem["type"] == "model_type":
        message = "expected an object"
    elif steps[-1:] in (["observed_at"], ["expires_at"]):
        message = _TIME
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"{path.lstrip('.') or 'top level'}: {message[:1].lower()}{message[1:]}"
