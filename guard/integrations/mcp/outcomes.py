"""Tells the gate what came of the calls that it allowed."""

from typing import Any, Literal

from guard.api.gate import Guard
from guard.common.errors import GuardError, InvalidInputError, LimitError
from guard.integrations.mcp.endpoint import LOG
from guard.integrations.mcp.frames import Frame, Json, object_in
from worldstate_providers.exact import DataError, loads

_MOST_TASKS = 10_000


class Outcomes:
    """An error doesn't show that a tool did nothing, so it is `unknown` and keeps its spend."""

    def __init__(self, gate: Guard) -> None:
        self._gate = gate
        self._tasks: dict[str, str] = {}
        """The decision behind each task that the server is running."""

    async def record(
        self,
        decision_id: str,
        status: Literal["succeeded", "failed", "unknown"],
        value: Any = None,
    ) -> None:
        """The tool has run, so the client gets its answer even if that can't be recorded."""
        try:
            try:
                await self._gate.arecord_result(decision_id, status, value)
            except (InvalidInputError, LimitError):
                await self._gate.arecord_result(decision_id, status)
        except GuardError as error:
            LOG.error("a result was not recorded: %s", error)

    async def answered(self, decision_id: str, answer: Frame) -> None:
        result = answer.result
        task = result if result.get("resultType") == "task" else object_in(result, "task")
        if isinstance(task_id := task.get("taskId"), str):
            await self.record(decision_id, "unknown")
            self._tasks[task_id] = decision_id
            if len(self._tasks) > _MOST_TASKS:
                del self._tasks[next(iter(self._tasks))]
            await self.task_seen(task)
        elif "error" not in answer.data and _is_success(result):
            await self.record(decision_id, "succeeded", value_of(result))
        else:
            await self.record(decision_id, "unknown")

    async def task_seen(self, task: Json) -> None:
        """In the modern protocol, a finished task carries its result."""
        if task.get("status") == "completed" and "result" in task:
            await self.task_ended(task.get("taskId"), object_in(task, "result"))

    async def task_ended(self, task_id: object, result: Json) -> None:
        if _is_success(result) and (decision_id := self._tasks.pop(str(task_id), None)):
            await self.record(decision_id, "succeeded", value_of(result))


def value_of(result: Json) -> Any:
    """What conditions see of a result. Several blocks of text make a list."""
    if (structured := result.get("structuredContent")) is not None:
        return structured
    content = result.get("content")
    values = [
        _parsed(block["text"])
        for block in (content if isinstance(content, list) else ())
        if isinstance(block, dict)
        and block.get("type") == "text"
        and isinstance(block.get("text"), str)
    ]
    return values[0] if len(values) == 1 else values or None


def _is_success(result: Json) -> bool:
    is_complete = result.get("resultType", "complete") == "complete"
    return bool(result) and is_complete and not result.get("isError")


def _parsed(text: str) -> Any:
    try:
        return loads(text)
    except DataError:
        return text
