"""One event, from the hook's options and its input to its exit status and its output."""

import faulthandler
import gc
import io
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from guard.common.errors import GuardError, InvalidInputError
from guard.common.render import safe
from guard.integrations.hooks.client import BLOCKS, DEADLINE_SECONDS
from guard.integrations.hooks.hosts import HOSTS, PERMISSION_REQUEST, Host

if TYPE_CHECKING:
    from guard import Guard
    from guard.integrations.hooks.handler import Hook

_FLAGS = {"--trust-sdk-prompts": "trust_sdk", "--answer-allow": "answer_allow"}


class Setup(NamedTuple):
    """A hook's options."""

    host: Host
    policy: tuple[Path, ...]
    store: str
    agent: str | None = None
    user: str | None = None
    providers: tuple[str, ...] = ()
    trust_sdk: bool = False
    answer_allow: bool = False
    deadline: float = DEADLINE_SECONDS

    @classmethod
    def of(cls, words: Sequence[str]) -> "Setup":
        """Reads what `words` has written."""
        names = "--policy", "--provider", "--store", "--agent", "--user", "--deadline"
        given: dict[str, list[str]] = {name: [] for name in names}
        for name, _, value in (each.partition("=") for each in words[1:] if each not in _FLAGS):
            if not value or name not in given or (given[name] and name not in names[:2]):
                raise InvalidInputError(f"can't use {name[:40]!r}; run `guard hook install` again")
            given[name].append(value)
        policy, providers, store, agent, user, deadline = given.values()
        if not (policy and store and words[0] in HOSTS):
            raise InvalidInputError("the hook needs a host, --policy and --store")
        return cls(
            HOSTS[words[0]],
            tuple(map(Path, policy)),
            durable(store[0]),
            next(iter(agent), None),
            next(iter(user), None),
            tuple(providers),
            deadline=float(deadline[0]) if deadline else DEADLINE_SECONDS,
            **{field: flag in words for flag, field in _FLAGS.items()},
        )

    def words(self) -> list[str]:
        deadline = None if self.deadline == DEADLINE_SECONDS else f"{self.deadline:g}"
        single = {"store": self.store, "agent": self.agent, "user": self.user, "deadline": deadline}
        return [
            self.host.name,
            *(f"--policy={each.as_posix()}" for each in self.policy),
            *(f"--{name}={value}" for name, value in single.items() if value),
            *(f"--provider={each}" for each in self.providers),
            *(flag for flag, field in _FLAGS.items() if getattr(self, field)),
        ]

    @property
    def events(self) -> tuple[str, ...]:
        """Those to install the hook for."""
        permits = self.answer_allow and self.host.asks_hooks_to_permit
        return self.host.events + (PERMISSION_REQUEST,) * permits

    def require_agent(self, gate: "Guard") -> None:
        from guard.api.core import core_of

        if not core_of(gate).policy.plan(agent := self.agent or "default", "Bash").agent_known:
            raise GuardError(f"the policy has no agent {agent!r}; name one with --agent")

    def open_gate(self, text: str | None = None) -> "Guard":
        """`text` stands for a policy that has yet to be written."""
        from guard import Guard
        from guard.evidence.importing import import_providers

        # The agent can write to the current folder.
        providers = import_providers(self.providers, looks_here=False)
        if text:
            return Guard(text, store=self.store, providers=providers)
        return Guard.from_file(self.policy, store=self.store, providers=providers)


def durable(store: str) -> str:
    if store == "memory" or store.lower().startswith("sqlite:///:memory:"):
        raise GuardError("any event may get a new process, so a hook's store can't be in memory")
    return store


def store_file(store: str) -> Path | None:
    scheme, _, rest = store.partition(":///")
    file = rest.partition("?")[0]
    return Path(file).expanduser().absolute() if scheme.lower() == "sqlite" and file else None


def answer(hook: "Hook", content: bytes) -> tuple[int, str]:
    from guard.integrations.hooks.events import read_event

    output = hook.handle(read_event(io.BytesIO(content)))
    return 0, f"{json.dumps(output)}\n" if output else ""


def blocked(error: BaseException) -> tuple[int, str]:
    is_worded = isinstance(error, (GuardError, OSError))
    reason = str(error) if is_worded else f"the hook raised {type(error).__name__}"
    lines = f"Sealguard can't go on: {reason}".split("\n")
    return BLOCKS, "".join(f"{safe(line)}\n" for line in lines)


def answer_alone(setup: Setup, content: bytes) -> tuple[int, str]:
    """Without the resident gate."""
    try:
        # One stray line on standard output would make the host ignore a deny.
        with redirect_stdout(sys.stderr), _as_short_process(setup.deadline):
            from guard.integrations.hooks.handler import Hook

            with setup.open_gate() as gate:
                said = answer(hook := Hook(gate, setup), content)
                hook.finish()
                return said
    except BaseException as error:
        return blocked(error)


def skip_pydantic_plugins() -> None:
    """It would open every installed package's metadata, and load any plugin that it found."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


@contextmanager
def _as_short_process(deadline: float) -> Iterator[None]:
    """Skips work that a process which answers one event gains nothing by."""
    skip_pydantic_plugins()
    # Unlike the deadline's own thread, this ends code that holds on to the interpreter's lock.
    faulthandler.dump_traceback_later(deadline + 3, exit=True, file=2)
    # Nearly all that gets made is modules, which stay to the end.
    gc.disable()
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        gc.freeze()
        gc.enable()
