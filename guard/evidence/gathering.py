"""Asks the routes for the claims that the solver says are wanted, a round at a time."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

from guard.claims.index import ClaimIndex
from guard.claims.usual import AnyClaim, as_claim
from guard.claims.vocabulary import Atom, Ground, Vocabulary
from guard.claims.world import World
from guard.common.cache import BoundedCache
from guard.common.errors import LimitError
from guard.common.lanes import attempt
from guard.common.tracing import Trace
from guard.engine.case import Call
from guard.engine.evaluation import Evaluation
from guard.engine.redaction import Secrets, reads_hidden, split_call
from guard.evidence.indexing import lane_for_claims
from guard.evidence.readings import GRANTING, spellings_in, uses_in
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
_DIFFERS = "its route answers differently for two spellings of it"
_MOST_WORDINGS = 16
Spellings: TypeAlias = Iterable[Sequence[Scalar]]


class _Answer(NamedTuple):
    claims: Sequence[AnyClaim]
    version: str | None
    asked_at: datetime
    fetched: float
    strays: bool
    """A service that answers another question can't be taken to say "none" to this."""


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


class _Wish(NamedTuple):
    """A claim to ask its routes for."""

    ground: Ground
    spellings: Spellings
    prohibits: bool
    grants: bool
    request: int = 0
    """Wishes with different numbers never share a request."""


class _Question(NamedTuple):
    wish: int
    ground: Ground
    literals: Sequence[Literal]
    """The ways in which it is put."""
    cache_key: str | None
    keeps_absence: bool
    """Whether an answer of "nobody says so" may be reused."""


def wanted(evaluation: Evaluation) -> list[Ground]:
    return [evaluation.table.grounds[atom] for (atom,) in evaluation.model.get("wanted", ())]


class Gathering:
    """The rounds of one decision.

    A claim is fetched once for all the conditions that read it. If a file with `grants: false` has
    had a say in the question, each condition's own question must get the same answer.
    """

    def __init__(
        self, sources: Sources, cache: AnswerCache, trace: Trace | None = None, *, afresh: bool
    ) -> None:
        self._trace = trace
        self._sources, self._cache, self._afresh = sources, cache, afresh
        self._rounds = self._literals = 0
        self.versions: set[str] = set()
        self._shared: dict[Atom, tuple[set[str], set[object]]] = {}
        """For each answered claim that such a file reads: the answer, and the questions so far."""

    def round(self, evaluation: Evaluation, case_id: str | int | None) -> Steps[None]:
        """Add the answers to the evaluation's world, or else note that there were none."""
        case, grounds = evaluation.case, wanted(evaluation)
        if not grounds:
            return (yield from self._confirm(evaluation, case_id))
        world, limits = case.world, case.limits
        self._rounds += 1
        self._literals += len(grounds)
        if self._rounds > limits.evidence_rounds:
            raise LimitError(
                f"the evidence takes more than {limits.evidence_rounds} rounds to fetch"
            )
        if self._literals > limits.evidence_literals:
            raise LimitError(f"the call needs more than {limits.evidence_literals} routed claims")

        yield lane_for_claims(len(grounds))
        uses, wishes = uses_in(evaluation), []
        for ground in grounds:
            prohibits, grants = map(any, zip(*uses.get(ground.atom[0], GRANTING), strict=True))
            spellings = evaluation.table.spellings.get(ground.atom, [ground.arguments])
            wishes.append(_Wish(ground, spellings, prohibits, grants))
        answered = yield from self._ask(evaluation, wishes, case_id)
        claims: list[AnyClaim] = []
        for wish, answers in zip(wishes, answered, strict=True):
            atom = wish.ground.atom
            if isinstance(answers, str):
                world.notes[atom, "unavailable"] = answers
                continue
            world.notes[atom, "strayed" if any(e.strays for e in answers) else "answered"] = ""
            claims += (claim for answer in answers for claim in answer.claims)
            self.versions.update(answer.version for answer in answers if answer.version)
            if atom[0] in self._sources.read_by_teams:
                self._shared[atom] = _gist(answers), {self._wording(wish, world.vocabulary)}
        if claims:
            world.layers = [*world.layers, ClaimIndex(claims, world.vocabulary, "route")]

    def unconfirmed(self, evaluation: Evaluation) -> dict[object, _Wish]:
        """The conditions' own questions about shared claims, that are yet to be put."""
        if not self._shared or evaluation.decision == "deny":
            return {}
        uses, wishes = uses_in(evaluation), dict[object, _Wish]()
        for ground in spellings_in(evaluation):
            if ground.atom in self._shared:
                for use in sorted(uses.get(ground.atom[0], GRANTING)):
                    wish = _Wish(ground, [ground.arguments], *use)
                    wording = self._wording(wish, evaluation.case.world.vocabulary)
                    if wording not in self._shared[ground.atom][1]:
                        wishes[wording] = wish
        return wishes

    def _confirm(self, evaluation: Evaluation, case_id: str | int | None) -> Steps[None]:
        """Take back each shared claim that is answered otherwise when it is put another way."""
        world, wishes, doubted = evaluation.case.world, [], {}
        for wording, wish in (yield from attempt(self.unconfirmed, evaluation)).items():
            (put := self._shared[wish.ground.atom][1]).add(wording)
            if len(put) > _MOST_WORDINGS:
                doubted[wish.ground.atom] = "the conditions spell it in too many ways"
            else:
                wishes.append(wish._replace(request=len(put)))
        answered = yield from self._ask(evaluation, wishes, case_id)
        for wish, answers in zip(wishes, answered, strict=True):
            if isinstance(answers, str) or _gist(answers) != self._shared[wish.ground.atom][0]:
                doubted[wish.ground.atom] = answers if isinstance(answers, str) else _DIFFERS
        for atom, why in doubted.items():
            del self._shared[atom]
            world.notes.pop((atom, "answered"), None)
            world.notes[atom, "unavailable"] = why
        if doubted:
            world.layers = yield from attempt(
                lambda: [e.without(doubted) if e.origin == "route" else e for e in world.layers]
            )

    def _wording(self, wish: _Wish, vocabulary: Vocabulary) -> object:
        """Equal for two wishes that put the same question to the same sources."""
        predicate = wish.ground.atom[0]
        return wish.ground.atom, *(
            (
                repr(_literals(vocabulary, route, predicate, wish.spellings, wish.prohibits)),
                wish.prohibits,
                wish.grants and isinstance(route.provider, LookupProvider),
            )
            for route in self._sources.routes[predicate]
        )

    def _ask(
        self, evaluation: Evaluation, wishes: list[_Wish], case_id: str | int | None
    ) -> Steps[list[list[_Answer] | str]]:
        """For each wish, its routes' answers, or why it has none."""
        world, call = evaluation.case.world, evaluation.case.call
        assert call is not None
        shown, secret, values = split_call(evaluation.case)
        secrets = Secrets(values) if secret and reads_hidden(evaluation.table, secret) else None
        answers: dict[int, list[_Answer]] = {}
        batches: dict[tuple[int, Any, int], list[_Question]] = defaultdict(list)
        contexts: dict[tuple[int, Any, int], tuple[Route, str]] = {}
        about_call = {**call._asdict(), "arguments": shown}
        for at, (ground, spellings, prohibits, grants, request) in enumerate(wishes):
            if secrets and secrets.among([e for each in spellings for e in each]):
                continue
            answers[at] = []
            for route in self._sources.routes[ground.atom[0]]:
                parts: Any = route.parts(ground.arguments)
                if isinstance(route.provider, LookupProvider):
                    parts = Use(grants, prohibits, ground.atom[0] in world.vocabulary.case_blind)
                if (batch := (id(route.provider), parts, request)) not in contexts:
                    told = parts if type(parts) is Use else route.told(about_call, parts)
                    contexts[batch] = route, dumps(told, sort_keys=True)
                literals = _literals(world.vocabulary, route, ground.atom[0], spellings, prohibits)
                keeps_absence = not prohibits or route.max_age is not None
                key, answer = self._remembered(world, call, route, literals, contexts[batch][1])
                if answer and (keeps_absence or _is_verified(answer.claims)):
                    answers[at].append(answer)
                else:
                    batches[batch].append(_Question(at, ground, literals, key, keeps_absence))
        asked = [(*contexts[batch], batch[1], questions) for batch, questions in batches.items()]

        started = time.monotonic()
        fetches = [
            Fetch(route.provider, _query(questions, case_id, parts, context, world), self._trace)
            for route, context, parts, questions in asked
        ]
        replies = (yield fetches) if fetches else []
        if failures := [failure_of(each) for each in replies if isinstance(each, Exception)]:
            # Half a round could show the permission and miss the prohibition.
            return [failures[0] if at in answers else _NOT_SENT for at in range(len(wishes))]

        yield lane_for_claims(sum(len(reply.all_claims()) for reply in replies))
        for (_, _, parts, questions), reply in zip(asked, replies, strict=True):
            assert isinstance(reply, WorldState)
            found, has_others = _matched(reply, questions, parts, wishes, world.vocabulary)
            for question, given in zip(questions, found, strict=True):
                claims = [stamped(claim, world.now) for claim in given]
                is_verified = _is_verified(claims)
                strays = has_others and not is_verified
                answer = _Answer(claims, reply.version, world.now, started, strays)
                answers[question.wish].append(answer)
                if question.cache_key and not strays and (question.keeps_absence or is_verified):
                    self._cache.put(question.cache_key, answer)
        return [answers.get(at, _NOT_SENT) for at in range(len(wishes))]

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


def _gist(answers: list[_Answer]) -> set[str]:
    claims = (e for answer in answers for e in answer.claims if e.status == "verified")
    said = {dumps([each.polarity, each.value], sort_keys=True) for each in claims}
    return said | {"strays" for answer in answers if answer.strays}


def _matched(
    reply: WorldState,
    questions: list[_Question],
    parts: Any,
    wishes: list[_Wish],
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
    for question, atom, plain_atom in zip(questions, atoms, about, strict=True):
        claims = given.get(plain_atom, [])
        if type(parts) is Use:
            claims = _without_refuted(claims, atom[0], vocabulary)
        elif not wishes[question.wish].prohibits:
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
    spellings: Spellings,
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
