"""A route that answers from a file."""

from collections.abc import Collection

from guard.claims.index import ClaimIndex
from guard.claims.usual import as_claim
from guard.claims.vocabulary import Vocabulary
from guard.evidence.steps import in_thread
from worldstate_providers import Claim, FileProvider, ProviderError, Query, WorldState


class FileRoute:
    """Matches as the policy does. Without its aliases, a prohibition would look absent."""

    def __init__(self, file: FileProvider, predicates: Collection[str], vocabulary: Vocabulary):
        self.predicates, self._file, self._vocabulary = predicates, file, vocabulary
        self._indexed: tuple[WorldState, ClaimIndex] | None = None

    def fetch(self, query: Query) -> WorldState:
        state, indexed, vocabulary = self._file.fetch(Query()), self._indexed, self._vocabulary
        if indexed is None or indexed[0] is not state:
            indexed = self._indexed = state, ClaimIndex(state.all_claims(), vocabulary, "route")
        claims: list[Claim] = []
        for literal in query.literals:
            predicate = vocabulary.predicate(literal.predicate)
            if predicate in indexed[1].misshapen:
                raise ProviderError(
                    f"the file has a {literal.predicate} claim with the wrong number of arguments"
                )
            index = indexed[1].plainly(predicate, vocabulary) or indexed[1]
            atom = vocabulary.plainly.atom(predicate, literal.arguments)
            claims += map(as_claim, index.by_atom.get(atom, ()))
        return WorldState(version=state.version, claims=tuple({id(e): e for e in claims}.values()))

    async def afetch(self, query: Query) -> WorldState:
        return await in_thread(self.fetch, query)
