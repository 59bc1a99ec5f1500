"""Tells the gate what came of the calls that it allowed."""

from typing import Any

from guard.api.core import Core
from guard.api.lifecycle import Status, record_or_log
from guard.evidence.steps import Steps
from guard.integrations.mcp.backlog import Backlog
from guard.integrations.mcp.endpoint import run
from guard.integrations.mcp.frames import Frame, Json, object_in
from worldstate_providers.exact import DataError, loads

_MOST_TASKS = 10_000
_BLOCKS = ("content", "contents", "messages")


class Outcomes:
    """An error doesn't show that a tool did nothing, so it is `unknown` and keeps its spend."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._tasks: dict[str, str | None] = {}
        """The tasks that this client's calls began, each with its decision until it has ended."""
        self.backlog = Backlog()

    async def record(self, decision_id: str, status: Status) -> None:
        await run(record_or_log(self._core, decision_id, status))

    async def answered(self, decision_id: str, answer: Frame, *, can_wait: bool = False) -> None:
        result = answer.result
        task = result if result.get("resultType") == "task" else object_in(result, "task")
        if isinstance(task_id := task.get("taskId"), str):
            # Once it is `unknown`, only a success can be recorded, but an error may hold secrets.
            if not self._core.policy.has_secrets:
                await self.record(decision_id, "unknown")
            self._tasks[task_id] = decision_id
            if len(self._tasks) > _MOST_TASKS:
                del self._tasks[next(iter(self._tasks))]
            await self.task_seen(task)
        elif can_wait:
            self.backlog.add(self._recording(decision_id, answer.data), answer.data)
        else:
            self.backlog.flush()  # In the same commit.
            await run(self._recording(decision_id, answer.data), answer.data)

    def is_own(self, task: object) -> bool:
        """The result of any other task was never decided on."""
        id = task.get("taskId") if isinstance(task, dict) else None
        return isinstance(id, str) and id in self._tasks

    async def about_tasks(self, request: Frame, answer: Frame) -> Frame:
        if request.method == "tasks/result":
            await self._task_ended(request.params["taskId"], answer.data)
        elif request.method != "tasks/list":
            await self.task_seen(answer.result)
        elif isinstance(tasks := answer.result.get("tasks"), list):
            for task in (own := list(filter(self.is_own, tasks))):
                await self.task_seen(task)
            return answer.changed(result={**answer.result, "tasks": own})
        return answer

    async def task_seen(self, task: Json) -> None:
        """In the modern protocol, a finished task carries its result."""
        if task.get("status") in ("completed", "failed") and task.keys() & {"result", "error"}:
            await self._task_ended(str(task.get("taskId")), task)

    async def _task_ended(self, task_id: str, ending: Json) -> None:
        if not (decision_id := self._tasks.get(task_id)):
            return
        if self._core.policy.has_secrets or _is_success(object_in(ending, "result")):
            self._tasks[task_id] = None
            await run(self._recording(decision_id, ending), ending)

    def _recording(self, decision_id: str, ending: Json) -> Steps[None]:
        """`ending` has a `result` or an `error`."""
        result = object_in(ending, "result")
        if "error" not in ending and _is_success(result):
            yield from record_or_log(self._core, decision_id, "succeeded", value_of(result))
        else:
            shown = value_of(result) if self._core.policy.has_secrets else None
            yield from record_or_log(self._core, decision_id, "unknown", shown)


def value_of(result: Json) -> Any:
    """What conditions see of a result, a resource or a prompt. Several texts make a list."""
    if (structured := result.get("structuredContent")) is not None:
        return structured
    if not (lists := [result[key] for key in _BLOCKS if isinstance(result.get(key), list)]):
        return {key: it for key, it in result.items() if key not in ("_meta", "resultType")} or None
    blocks = (object_in(each, "content") or each for each in lists[0] if isinstance(each, dict))
    texts = ((object_in(each, "resource") or each).get("text") for each in blocks)
    values = [_parsed(text) for text in texts if isinstance(text, str)]
    return values[0] if len(values) == 1 else values or None


def _is_success(result: Json) -> bool:
    is_complete = result.get("resultType", "complete") == "complete"
    return bool(result) and is_complete and not result.get("isError")


def _parsed(text: str) -> Any:
    try:
        return loads(text)
    except DataError:
        return text
