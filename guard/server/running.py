"""Runs the application under uvicorn, in this process or in several workers."""

import gc
import os
import signal
import socket
import ssl
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from guard.api.core import core_of
from guard.api.gate import Guard
from guard.common.errors import GuardError, InvalidInputError
from guard.evidence.importing import import_providers
from guard.governance import governance_of
from guard.runtime.notifier import Notifier
from guard.server.app import create_app
from guard.server.auth import key_source
from guard.server.connection import Connection
from guard.server.settings import Settings
from guard.store.databases import is_in_memory

_BACKLOG = 2048
_WORKER_SILENCE_SECONDS = 60
_SWITCH_SECONDS = 0.0001


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    workers: int = 1
    certificate: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    grace: int = 30
    """The seconds that a shutdown waits for requests under way."""


def serve(settings: Settings, listener: Listener, announce: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT. Whatever can be wrong is raised before `announce`."""
    if listener.workers > 1 and is_in_memory(settings.store):
        raise InvalidInputError("several workers can't share a store in memory")
    _check_tls(listener)
    if settings.spiffe and not key_source(settings.spiffe).keys():
        raise InvalidInputError('the trust bundle has no key whose `use` is "jwt-svid"')
    with _listen(listener) as bound, ExitStack() as stack:
        host = f"[{listener.host}]" if ":" in listener.host else listener.host
        url = f"{'https' if listener.certificate else 'http'}://{host}:{bound.getsockname()[1]}"
        settings = replace(settings, own_url=url)
        gate = stack.enter_context(_open_gate(settings))
        if listener.workers == 1:
            server = uvicorn.Server(_config(partial(_app, gate, settings), listener))
            # Once it has drained, uvicorn raises the signal again for the handler that it found.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, server.handle_exit)
            announce(url)
            server.run([bound])
            return
        gate.close()
        with tempfile.TemporaryDirectory(prefix="sealguard-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            workers = Multiprocess(_config(partial(_worker_app, settings), listener), [bound])
            announce(url)
            workers.run()
        if any(each.exitcode == STARTUP_FAILURE for each in workers.processes):
            raise GuardError("a worker could not start")


def _open_gate(settings: Settings) -> Guard:
    Notifier.server_url = settings.public_url or settings.own_url or Notifier.server_url
    providers = import_providers(settings.providers)
    if not settings.policy:
        return Guard(store=settings.store, limits=settings.limits, providers=providers)
    gate = Guard.from_file(
        settings.policy,
        watch=settings.watch,
        store=settings.store,
        limits=settings.limits,
        providers=providers,
    )
    governance_of(core_of(gate)).live.note_load()
    return gate


def _app(gate: Guard, settings: Settings) -> ASGIApp:
    app = create_app(gate, settings)
    # Or each full collection would walk every imported module, while a request waits.
    gc.freeze()
    # A full collection stops every thread, and a huge call or world would set off several.
    gc.set_threshold(2000, 10, 200)
    # The loop waits this long for the GIL after each system call, if a thread is hard at work.
    sys.setswitchinterval(_SWITCH_SECONDS)
    return app


def _worker_app(settings: Settings) -> ASGIApp:
    try:
        return _app(_open_gate(settings), settings)
    except GuardError as error:
        print(f"Error: {error}", file=sys.stderr)
        # With any other status, the supervisor would start the worker again for ever.
        raise SystemExit(STARTUP_FAILURE) from None


def _config(factory: Callable[[], ASGIApp], listener: Listener) -> uvicorn.Config:
    return uvicorn.Config(
        factory,
        factory=True,
        workers=listener.workers,
        backlog=_BACKLOG,
        http=Connection,
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=listener.grace,
        timeout_worker_healthcheck=_WORKER_SILENCE_SECONDS,
        ssl_certfile=listener.certificate,
        ssl_keyfile=listener.key,
        ssl_ca_certs=listener.client_ca and str(listener.client_ca),
        ssl_cert_reqs=ssl.CERT_REQUIRED if listener.client_ca else ssl.CERT_NONE,
    )


def _check_tls(listener: Listener) -> None:
    if listener.certificate is None:
        return
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(listener.certificate, listener.key, password="")
        if listener.client_ca:
            context.load_verify_locations(listener.client_ca)
    except OSError as error:
        raise InvalidInputError(
            f"the TLS files must be PEM, with the certificate's own key, unencrypted: {error}"
        ) from None


def _listen(listener: Listener) -> socket.socket:
    address = listener.host, listener.port
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        bound = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise GuardError(f"can't listen on port {listener.port}: {error.strerror}") from None
    # asyncio turns Nagle's delay off only on a socket that says it is TCP.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())
