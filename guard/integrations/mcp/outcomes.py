"""Tells the gate what came of the calls that it allowed."""

from typing import Any

from guard.api.core import Core
from guard.api.lifecycle import Status, record_or_log
from guard.evidence.steps import Steps, run_async
from guard.integrations.mcp.frames import Frame, Json, object_in
from worldstate_providers.exact import DataError, loads

_MOST_TASKS = 10_000


class Outcomes:
    """An error doesn't show that a tool did nothing, so it is `unknown` and keeps its spend."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._tasks: dict[str, str] = {}
        """The decision behind each task that the server is running."""

    async def record(self, decision_id: str, status: Status) -> None:
        await run_async(record_or_log(self._core, decision_id, status))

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
            await self._succeeded(decision_id, result)
        else:
            await self.record(decision_id, "unknown")

    async def task_seen(self, task: Json) -> None:
        """In the modern protocol, a finished task carries its result."""
        if task.get("status") == "completed" and "result" in task:
            await self.task_ended(task.get("taskId"), object_in(task, "result"))

    async def task_ended(self, task_id: object, result: Json) -> None:
        if _is_success(result) and (decision_id := self._tasks.pop(str(task_id), None)):
            await self._succeeded(decision_id, result)

    async def _succeeded(self, decision_id: str, result: Json) -> None:
        def steps() -> Steps[None]:
            yield from record_or_log(self._core, decision_id, "succeeded", value_of(result))

        await run_async(steps(), result)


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
