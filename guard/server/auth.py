"""The one place where a request becomes a principal."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import Request

from guard.api.gate import Guard
from guard.common.errors import RefusedError
from guard.engine.request import DEFAULT_AGENT
from guard.integrations.spiffe import BundleFile, Issuer, KeySource, verify_jwt_svid
from guard.integrations.spiffe_workload import WorkloadApi, WorkloadKeys
from guard.server.session_tokens import session_of
from guard.server.settings import Principal, Settings, SpiffeSettings, token_digest


class Authenticator:
    def __init__(self, gate: Guard, settings: Settings) -> None:
        self._gate, self._tokens = gate, settings.tokens
        self._svids = _Svids(gate, settings.spiffe) if settings.spiffe else None

    async def principal(self, request: Request) -> Principal:
        """Raises a `GuardError` unless the request carries one good credential."""
        headers = request.headers.getlist("authorization")
        scheme, _, token = headers[0].partition(" ") if len(headers) == 1 else ("", "", "")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise RefusedError("unauthenticated", "send one header `Authorization: Bearer TOKEN`")
        # Looking a token up by its digest shows nothing of it in the time taken.
        if named := self._tokens.get(token_digest(token)):
            return named
        if self._svids and token.count(".") == 2:
            return await self._svids.principal(token)
        if session := await asyncio.to_thread(session_of, self._gate, token):
            agent_id = session.agent_id or DEFAULT_AGENT
            return Principal(agent_id, frozenset({"agent"}), agent_id=agent_id, session=session.id)
        raise RefusedError("unauthenticated", "the token is not known, or its session has ended")


class _Svids:
    def __init__(self, gate: Guard, settings: SpiffeSettings) -> None:
        self._settings, self._issuer = settings, Issuer(gate, settings.trust_domain)
        self._source = key_source(settings)
        # A Workload API that hangs must not hold up the threads that decide.
        self._threads = ThreadPoolExecutor(2, "guard-svid")

    async def principal(self, token: str) -> Principal:
        given = token, self._source, self._settings.trust_domain, self._settings.audience
        proved = await asyncio.wrap_future(self._threads.submit(verify_jwt_svid, *given))
        if (agent_id := self._issuer.agent_for(proved)) is None:
            raise RefusedError("forbidden", f"the policy has no agent with the ID {proved}")
        return Principal(str(proved), frozenset({"agent"}), agent_id=agent_id)


def key_source(settings: SpiffeSettings) -> KeySource:
    if settings.bundle:
        return BundleFile(settings.bundle)
    assert settings.socket
    return WorkloadKeys(WorkloadApi(settings.socket), settings.trust_domain)
