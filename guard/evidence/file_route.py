"""A route that answers from a file."""

from collections.abc import Collection

from guard.claims.usual import as_claim
from guard.claims.vocabulary import Vocabulary
from guard.common.lanes import attempt
from guard.evidence.indexing import Indexer
from guard.evidence.steps import run_async
from worldstate_providers import Claim, Provider, ProviderError, Query, WorldState


class FileRoute:
    """Matches as the policy does. Without its aliases, a prohibition would look absent."""

    def __init__(self, file: Provider, predicates: Collection[str], vocabulary: Vocabulary):
        self.predicates, self._file, self._vocabulary = predicates, file, vocabulary
        self._indexer = Indexer("route")

    def fetch(self, query: Query) -> WorldState:
        return self._answer(self._file.fetch(Query()), query)

    async def afetch(self, query: Query) -> WorldState:
        state = await self._file.afetch(Query())
        return await run_async(attempt(self._answer, state, query), query.literals)

    def _answer(self, state: WorldState, query: Query) -> WorldState:
        whole = self._indexer.of(state, vocabulary := self._vocabulary)
        claims: list[Claim] = []
        for literal in query.literals:
            predicate = vocabulary.predicate(literal.predicate)
            if predicate in whole.misshapen:
                raise ProviderError(
                    f"the file has a {literal.predicate} claim with the wrong number of arguments"
                )
            index = whole.plainly(predicate, vocabulary) or whole
            atom = vocabulary.plainly.atom(predicate, literal.arguments)
            claims += map(as_claim, index.by_atom.get(atom, ()))
        return WorldState(version=state.version, claims=tuple({id(e): e for e in claims}.values()))
