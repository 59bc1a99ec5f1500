"""A host's handle on one session."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from guard.api.core import core_of
from guard.api.decision import Decision
from guard.api.lifecycle import checked_wait
from guard.api.protect import ApprovalCallback, ClaimList, Claims, Protection
from guard.api.protocol import perform
from guard.common.errors import RefusedError
from guard.evidence.steps import Steps, awaited, plain

if TYPE_CHECKING:
    from guard.api.gate import Guard

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class Session:
    """`Guard.session` opens one. `Session(gate, id)` takes up one that is already open."""

    def __init__(self, gate: "Guard", id: str) -> None:
        self._gate, self._core, self.id = gate, core_of(gate), id

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(RefusedError):  # It has expired, or was closed inside the block.
            self.close()

    def decide(
        self, tool: str, arguments: Mapping[str, Any] | None = None, **options: Any
    ) -> Decision:
        """`Guard.decide`, in this session."""
        return self._gate.decide(tool, arguments, session=self.id, **options)

    async def adecide(
        self, tool: str, arguments: Mapping[str, Any] | None = None, **options: Any
    ) -> Decision:
        return await self._gate.adecide(tool, arguments, session=self.id, **options)

    def _add_to_goal(self, text: str) -> Steps[None]:
        """Add a later message of the user's. Never add anything else: it becomes trusted."""
        yield from perform(self._core.runtime, "add_to_goal", {"session": self.id, "text": text})

    def _bind_user(self, user: str) -> Steps[None]:
        """Say who the user is, once they have signed in. It can't be changed afterwards."""
        yield from perform(self._core.runtime, "bind_user", {"session": self.id, "user": user})

    def _attach_claims(self, claims: ClaimList, *, replace: bool = False) -> Steps[None]:
        """Give every later decision these claims, in place of any about the same literals."""
        body = {"session": self.id, "claims": claims, "replace": replace}
        yield from perform(self._core.runtime, "attach_claims", body)

    def _close(self) -> Steps[None]:
        yield from perform(self._core.runtime, "close_session", {"session": self.id})

    add_to_goal, aadd_to_goal = plain(_add_to_goal), awaited(_add_to_goal)
    bind_user, abind_user = plain(_bind_user), awaited(_bind_user)
    attach_claims, aattach_claims = plain(_attach_claims), awaited(_attach_claims)
    close, aclose = plain(_close), awaited(_close)

    @overload
    def protect(
        self,
        function: FunctionT,
        /,
        *,
        tool: str | None = None,
        claims: Claims = (),
        no_effect: type[BaseException] | Iterable[type[BaseException]] = (),
        on_approval: ApprovalCallback | None = None,
        wait_seconds: float = 0,
    ) -> FunctionT: ...

    @overload
    def protect(
        self,
        /,
        *,
        tool: str | None = None,
        claims: Claims = (),
        no_effect: type[BaseException] | Iterable[type[BaseException]] = (),
        on_approval: ApprovalCallback | None = None,
        wait_seconds: float = 0,
    ) -> Callable[[FunctionT], FunctionT]: ...

    def protect(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        tool: str | None = None,
        claims: Claims = (),
        no_effect: type[BaseException] | Iterable[type[BaseException]] = (),
        on_approval: ApprovalCallback | None = None,
        wait_seconds: float = 0,
    ) -> Any:
        """Decorate a function so that it runs only on an allow, and its result is recorded.

        `tool` defaults to the function's name. `claims` may be a function of the arguments.
        An exception is recorded as `unknown`, or as `failed` if its type is in `no_effect`.
        `on_approval` gets the decision, and returns True, the arguments for `Guard.approve`, or
        None if it has answered the approval itself or can't. After that, the call waits up to
        `wait_seconds` for an answer from anywhere.
        Raises `PolicyError` if the policy names an argument that the function doesn't have.
        """
        harmless = (no_effect,) if isinstance(no_effect, type) else tuple(no_effect)
        if not all(isinstance(each, type) and issubclass(each, BaseException) for each in harmless):
            raise TypeError("`no_effect` takes exception types")
        fixed = claims if callable(claims) else tuple(claims)
        protection = Protection(
            self._core, self.id, tool, fixed, harmless, on_approval, checked_wait(wait_seconds)
        )
        return protection.wrap if function is None else protection.wrap(function)
