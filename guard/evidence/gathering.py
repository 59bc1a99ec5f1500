"""Asks the routes for the claims that the solver says are wanted, a round at a time."""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from guard._errors import LimitError
from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Ground
from guard.claims.world import World
from guard.engine.case import Call
from guard.engine.evaluation import Evaluation
from guard.engine.redaction import Secrets, reads_hidden, split_call
from guard.evidence.sources import Route, Sources, failure_of
from guard.evidence.steps import Fetch, Steps
from worldstate_providers import Claim, Literal, Query, WorldState
from worldstate_providers.exact import dumps, reload

_CACHE_BYTES = 32 * 1024 * 1024
_NOT_SENT = "asking for it would send a redacted argument"
_SETTLED_WITHOUT_EVIDENCE = frozenset(
    {"unknown_agent", "seal_invalid", "unknown_tool", "out_of_scope", "constraint_violated"}
)


class _Answer(NamedTuple):
    claims: Sequence[Claim]
    version: str | None
    asked_at: datetime
    fetched: float


class AnswerCache:
    """Bounded by size. A key has the route, the literal as spelled, the caller and the context."""

    def __init__(self) -> None:
        self._answers: OrderedDict[str, tuple[_Answer, int]] = OrderedDict()
        self._room = _CACHE_BYTES
        self._lock = threading.Lock()

    def get(self, key: str, now: datetime, max_age: timedelta) -> _Answer | None:
        answer, _ = self._answers.get(key, (None, 0))
        if answer is None or time.monotonic() - answer.fetched > max_age.total_seconds():
            return None
        return answer if timedelta() <= now - answer.asked_at <= max_age else None

    def put(self, key: str, answer: _Answer) -> None:
        size = 500 + len(key) + sum(500 + len(dumps(claim.value)) for claim in answer.claims)
        with self._lock:
            self._room += self._answers.pop(key, (None, 0))[1] - size
            self._answers[key] = answer, size
            while self._room < 0:
                self._room += self._answers.popitem(last=False)[1][1]


class _Question(NamedTuple):
    ground: Ground
    cache_key: str | None


def wanted(evaluation: Evaluation) -> list[Ground]:
    """Nothing, if the call is refused whatever the evidence says: no service hears of it then."""
    model = evaluation.model
    if "wanted" not in model:
        return []
    for code, about in model["finding"]:
        is_about_call = about[0] == "fault" or (
            about[0] != "condition" and code in ("forbidden", "outside_seal")
        )
        if is_about_call or code in _SETTLED_WITHOUT_EVIDENCE:
            return []
    return [evaluation.sheet.grounds[atom] for (atom,) in model["wanted"]]


class Gathering:
    """The rounds of one decision."""

    def __init__(self, sources: Sources, cache: AnswerCache, *, afresh: bool) -> None:
        self._sources, self._cache, self._afresh = sources, cache, afresh
        self._rounds = self._literals = 0
        self.versions: set[str] = set()

    def round(self, evaluation: Evaluation, case_id: str | int | None) -> Steps[None]:
        """Add the answers to the evaluation's world, or else note that there were none."""
        case, grounds = evaluation.case, wanted(evaluation)
        world, call, limits = case.world, case.call, case.limits
        assert call is not None
        self._rounds += 1
        self._literals += len(grounds)
        if self._rounds > limits.evidence_rounds:
            raise LimitError(
                f"the evidence takes more than {limits.evidence_rounds} rounds to fetch"
            )
        if self._literals > limits.evidence_literals:
            raise LimitError(f"the call needs more than {limits.evidence_literals} routed claims")

        shown, secret, values = split_call(case)
        if secret and reads_hidden(evaluation, secret):
            secrets = Secrets(values)
            withheld = {each.atom for each in grounds if secrets.among([*each.arguments])}
            world.notes.update({(atom, "unavailable"): _NOT_SENT for atom in withheld})
            grounds = [each for each in grounds if each.atom not in withheld]
        answers: list[_Answer] = []
        batches: dict[tuple[int, Any], list[_Question]] = defaultdict(list)
        contexts: dict[tuple[int, Any], tuple[Route, str]] = {}
        for ground in grounds:
            for route in self._sources.routes[ground.atom[0]]:
                batch = id(route.provider), route.context
                if batch not in contexts:
                    contexts[batch] = route, dumps(_context(call, shown, route), sort_keys=True)
                key, answer = self._remembered(world, call, route, ground, contexts[batch][1])
                answers += [answer] if answer else []
                batches[batch] += [] if answer else [_Question(ground, key)]
        asked = [(*contexts[batch], questions) for batch, questions in batches.items() if questions]

        started = time.monotonic()
        fetches = [
            Fetch(route.provider, Query(_literals(world, questions), case_id, reload(context)))
            for route, context, questions in asked
        ]
        replies = (yield fetches) if fetches else []
        if failures := [failure_of(each) for each in replies if isinstance(each, Exception)]:
            # Half a round could show the permission and miss the prohibition.
            world.notes.update({(each.atom, "unavailable"): failures[0] for each in grounds})
            return

        strayed = set()
        for (_, _, questions), reply in zip(asked, replies, strict=True):
            assert isinstance(reply, WorldState)
            given = ClaimIndex(reply.claims, world.vocabulary, "route").by_atom
            has_others = not given.keys() <= {question.ground.atom for question in questions}
            for ground, key in questions:
                claims = [_stamped(claim, world.now) for claim in given.get(ground.atom, ())]
                answers.append(_Answer(claims, reply.version, world.now, started))
                if has_others and not any(claim.status == "verified" for claim in claims):
                    # A service that answers another question can't be taken to say "none" to this.
                    strayed.add(ground.atom)
                elif key:
                    self._cache.put(key, answers[-1])
        for ground in grounds:
            world.notes[ground.atom, "strayed" if ground.atom in strayed else "answered"] = ""
        claims = [claim for answer in answers for claim in answer.claims]
        world.layers = [*world.layers, ClaimIndex(claims, world.vocabulary, "route")]
        self.versions.update(answer.version for answer in answers if answer.version)

    def _remembered(
        self, world: World, call: Call, route: Route, ground: Ground, context: str
    ) -> tuple[str | None, _Answer | None]:
        """The key under which an answer may be kept, if it may, and one that is still good."""
        predicate = ground.atom[0]
        declared = world.vocabulary.declarations.get(predicate)
        max_age = declared.max_age if declared and route.max_age is None else route.max_age
        if not max_age:
            return None, None
        caller = call.agent_id, call.user
        key = dumps([id(route.provider), predicate, ground.arguments, caller, context])
        answer = None if self._afresh else self._cache.get(key, world.now, max_age)
        is_stale = answer and any(world.flaw(predicate, claim) for claim in answer.claims)
        return key, None if is_stale else answer


def _context(call: Call, shown: dict[str, Any], route: Route) -> Mapping[str, Any]:
    parts = ("agent_id", "user", "tool", "arguments") if route.context is None else route.context
    context: dict[str, Any] = {
        name: getattr(call, name) for name in ("agent_id", "user", "tool") if name in parts
    }
    if any(part.startswith("arguments") for part in parts):
        context["arguments"] = {
            name: value
            for name, value in shown.items()
            if "arguments" in parts or f"arguments.{name}" in parts
        }
    return context


def _literals(world: World, questions: Sequence[_Question]) -> tuple[Literal, ...]:
    spellings = world.vocabulary.spellings
    return tuple(
        Literal.model_construct(
            predicate=spellings.get(ground.atom[0], ground.atom[0]), arguments=(*ground.arguments,)
        )
        for ground, _ in questions
    )


def _stamped(claim: Claim, now: datetime) -> Claim:
    """A route that doesn't say when it looked, looked when it was asked."""
    return claim if claim.observed_at else claim.model_copy(update={"observed_at": now})
