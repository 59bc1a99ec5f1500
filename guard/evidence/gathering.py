"""Asks the routes for the claims that the solver says are wanted, a round at a time."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from guard.claims.index import ClaimIndex
from guard.claims.usual import AnyClaim, as_claim
from guard.claims.vocabulary import Ground, Vocabulary
from guard.claims.world import World
from guard.common.cache import BoundedCache
from guard.common.errors import LimitError
from guard.common.tracing import Trace
from guard.conditions import nodes
from guard.conditions.matching import LOOSE
from guard.engine.case import Call
from guard.engine.evaluation import Evaluation
from guard.engine.redaction import Secrets, reads_hidden, split_call
from guard.evidence.indexing import lane_for_claims
from guard.evidence.sources import Route, Sources, failure_of
from guard.evidence.steps import Fetch, Steps
from worldstate_providers import Literal, Query, WorldState
from worldstate_providers.accents import folded
from worldstate_providers.claims import Scalar
from worldstate_providers.exact import dumps, reload
from worldstate_providers.lookup import LookupProvider, LookupQuery, Use
from worldstate_providers.spelling import plain

_CACHE_BYTES = 32 * 1024 * 1024
_NOT_SENT = "asking for it would send a redacted argument"


class _Answer(NamedTuple):
    claims: Sequence[AnyClaim]
    version: str | None
    asked_at: datetime
    fetched: float


class AnswerCache:
    """Bounded by size. A key has the route, the literal as spelled, the caller and the context."""

    def __init__(self) -> None:
        self._answers: BoundedCache[str, _Answer] = BoundedCache(_CACHE_BYTES)

    def get(self, key: str, now: datetime, max_age: timedelta) -> _Answer | None:
        answer = self._answers.get(key)
        if answer is None or time.monotonic() - answer.fetched > max_age.total_seconds():
            return None
        return answer if timedelta() <= now - answer.asked_at <= max_age else None

    def put(self, key: str, answer: _Answer) -> None:
        size = 500 + len(key) + sum(500 + len(dumps(claim.value)) for claim in answer.claims)
        self._answers.put(key, answer, size)


class _Question(NamedTuple):
    ground: Ground
    literals: Sequence[Literal]
    """The ways in which it is put."""
    cache_key: str | None
    keeps_absence: bool
    """Whether an answer of "nobody says so" may be reused."""


def wanted(evaluation: Evaluation) -> list[Ground]:
    return [evaluation.table.grounds[atom] for (atom,) in evaluation.model.get("wanted", ())]


class Gathering:
    """The rounds of one decision."""

    def __init__(
        self, sources: Sources, cache: AnswerCache, trace: Trace | None = None, *, afresh: bool
    ) -> None:
        self._trace = trace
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

        yield lane_for_claims(len(grounds))
        shown, secret, values = split_call(case)
        if secret and reads_hidden(evaluation.table, secret):
            secrets = Secrets(values)
            withheld = {each.atom for each in grounds if secrets.among([*each.arguments])}
            world.notes.update({(atom, "unavailable"): _NOT_SENT for atom in withheld})
            grounds = [each for each in grounds if each.atom not in withheld]
        answers: list[_Answer] = []
        batches: dict[tuple[int, Any], list[_Question]] = defaultdict(list)
        contexts: dict[tuple[int, Any], tuple[Route, str]] = {}
        about_call = {**call._asdict(), "arguments": shown}
        prohibiting, granting = _uses(evaluation)
        for ground in grounds:
            prohibits = ground.atom[0] in prohibiting
            spellings = evaluation.table.spellings.get(ground.atom, [ground.arguments])
            for route in self._sources.routes[ground.atom[0]]:
                parts: Any = route.parts(ground.arguments)
                if isinstance(route.provider, LookupProvider):
                    grants = ground.atom[0] in granting or not prohibits
                    parts = Use(grants, prohibits, ground.atom[0] in world.vocabulary.case_blind)
                if (batch := (id(route.provider), parts)) not in contexts:
                    told = parts if type(parts) is Use else route.told(about_call, parts)
                    contexts[batch] = route, dumps(told, sort_keys=True)
                literals = _literals(world.vocabulary, route, ground.atom[0], spellings, prohibits)
                keeps_absence = not prohibits or route.max_age is not None
                key, answer = self._remembered(world, call, route, literals, contexts[batch][1])
                if answer and (keeps_absence or _is_verified(answer.claims)):
                    answers.append(answer)
                else:
                    batches[batch].append(_Question(ground, literals, key, keeps_absence))
        asked = [(*contexts[batch], batch[1], questions) for batch, questions in batches.items()]

        started = time.monotonic()
        fetches = [
            Fetch(route.provider, _query(questions, case_id, parts, context, world), self._trace)
            for route, context, parts, questions in asked
        ]
        replies = (yield fetches) if fetches else []
        if failures := [failure_of(each) for each in replies if isinstance(each, Exception)]:
            # Half a round could show the permission and miss the prohibition.
            world.notes.update({(each.atom, "unavailable"): failures[0] for each in grounds})
            return

        yield lane_for_claims(sum(len(reply.all_claims()) for reply in replies))
        strayed = set()
        for (_, _, parts, questions), reply in zip(asked, replies, strict=True):
            assert isinstance(reply, WorldState)
            found, has_others = _matched(reply, questions, parts, prohibiting, world.vocabulary)
            for question, given in zip(questions, found, strict=True):
                ground, claims = question.ground, [stamped(claim, world.now) for claim in given]
                answers.append(_Answer(claims, reply.version, world.now, started))
                if has_others and not _is_verified(claims):
                    # A service that answers another question can't be taken to say "none" to this.
                    strayed.add(ground.atom)
                elif question.cache_key and (question.keeps_absence or _is_verified(claims)):
                    self._cache.put(question.cache_key, answers[-1])
        for ground in grounds:
            world.notes[ground.atom, "strayed" if ground.atom in strayed else "answered"] = ""
        claims = [claim for answer in answers for claim in answer.claims]
        world.layers = [*world.layers, ClaimIndex(claims, world.vocabulary, "route")]
        self.versions.update(answer.version for answer in answers if answer.version)

    def _remembered(
        self, world: World, call: Call, route: Route, literals: Sequence[Literal], context: str
    ) -> tuple[str | None, _Answer | None]:
        """The key under which an answer may be kept, if it may, and one that is still good."""
        predicate = world.vocabulary.predicate(literals[0].predicate)
        declared = world.vocabulary.declarations.get(predicate)
        max_age = declared.max_age if declared and route.max_age is None else route.max_age
        if not max_age:
            return None, None
        caller = call.agent_id, call.user
        put = [(each.predicate, each.arguments) for each in literals]
        key = dumps([id(route.provider), put, caller, context])
        answer = None if self._afresh else self._cache.get(key, world.now, max_age)
        is_stale = answer and any(world.flaw(predicate, claim) for claim in answer.claims)
        return key, None if is_stale else answer


def _uses(evaluation: Evaluation) -> tuple[set[str], set[str]]:
    """The predicates whose claims may stop this call by being there, and those that may grant."""
    prohibiting: set[str] = set()
    granting: set[str] = set()
    for _, condition, *_ in evaluation.table.conditions.values():
        for predicate, direction in _claims_in(condition.node):
            beneath = evaluation.case.world.rules.beneath(predicate)
            if direction in LOOSE:
                prohibiting |= beneath
            # A premise may be negative.
            granting |= beneath - {predicate} if direction is nodes.Direction.STOPS else beneath
    return prohibiting, granting


@lru_cache(maxsize=1024)
def _claims_in(root: nodes.Node) -> set[tuple[str, nodes.Direction | None]]:
    return {
        (e.predicate, e.direction) for e in nodes.descendants(root) if isinstance(e, nodes.Claim)
    }


def _matched(
    reply: WorldState,
    questions: list[_Question],
    parts: Any,
    prohibiting: set[str],
    vocabulary: Vocabulary,
) -> tuple[list[list[AnyClaim]], bool]:
    """A reply's claims for each question, and whether it speaks of anything else."""
    atoms, plainly = [each.ground.atom for each in questions], vocabulary.plainly
    if type(parts) is Use and not parts.stops:  # A lookup spells its answers as it was asked.
        given = ClaimIndex(reply.claims, vocabulary, "route").by_atom
        return [given.get(atom, []) for atom in atoms], False
    given = ClaimIndex(reply.all_claims(), plainly, "route").by_atom
    about = [plainly.atom(each.ground.atom[0], each.ground.arguments) for each in questions]
    found = []
    for atom, plain_atom in zip(atoms, about, strict=True):
        claims = given.get(plain_atom, [])
        if type(parts) is Use:
            claims = _without_refuted(claims, atom[0], vocabulary)
        elif atom[0] not in prohibiting:
            claims = ClaimIndex(claims, vocabulary, "route").by_atom.get(atom, [])
        found.append(claims)
    return found, not given.keys() <= set(about)


def _without_refuted(
    claims: Sequence[AnyClaim], predicate: str, vocabulary: Vocabulary
) -> list[AnyClaim]:
    """That "Eve" has no record denies nothing, if "eve" has one and the two are one claim."""
    found = {vocabulary.atom(predicate, e.arguments) for e in claims if e.polarity == "+"}
    return [
        each
        for each in claims
        if each.polarity == "+" or vocabulary.atom(predicate, each.arguments) not in found
    ]


def _is_verified(claims: Sequence[AnyClaim]) -> bool:
    return any(claim.status == "verified" for claim in claims)


def _literals(
    vocabulary: Vocabulary,
    route: Route,
    predicate: str,
    spellings: Iterable[Sequence[Scalar]],
    prohibits: bool,
) -> list[Literal]:
    """A source may match to the letter, so a prohibition is asked under each name, and plainly."""
    first, *aliases = vocabulary.names(predicate)
    names = {folded(name): name for name in (route.name or first, first)}
    ways = dict.fromkeys(map(tuple, spellings))
    if prohibits:
        names = {**dict(zip(aliases, aliases, strict=True)), **names}
        for given in list(ways):
            texts = vocabulary.plainly.atom(predicate, given)[1]
            pairs = zip(given, texts, strict=True)
            ways[tuple(text if type(each) is str else each for each, text in pairs)] = None
            # A service may keep the id 17 as text or as a number.
            ways |= dict.fromkeys((tuple(texts), tuple(map(plain, texts))))
    return [
        Literal.unchecked(predicate=name, arguments=arguments, polarity="+")
        for name in sorted(names.values(), key=lambda name: name != first)
        for arguments in ways
    ]


def _query(
    questions: list[_Question], case_id: str | int | None, parts: Any, context: str, world: World
) -> Query:
    literals = [each for question in questions for each in question.literals]
    if type(parts) is Use:
        return LookupQuery(tuple(literals), use=parts, now=world.now)
    return Query(tuple(dict.fromkeys(literals)), case_id, reload(context))


def stamped(claim: AnyClaim, now: datetime) -> AnyClaim:
    """A route that doesn't say when it looked, looked when it was asked."""
    return claim if claim.observed_at else as_claim(claim, observed_at=now)
