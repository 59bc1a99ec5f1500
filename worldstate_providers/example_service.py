"""A small evidence service that answers from a file, to try routes with and to copy from.

Run `python -m worldstate_providers.example_service WORLD_FILE --port N`. It listens on loopback
only and authenticates nobody. With `--key`, it signs its answers.
"""

import argparse
import contextlib
import os
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import ValidationError

from worldstate_providers import (
    Claim,
    FileProvider,
    Literal,
    ProviderError,
    Query,
    exact,
    sign_claims,
)
from worldstate_providers.claims import Strict
from worldstate_providers.signed import SignedClaim, Signer

_MAX_REQUEST_BYTES = 4 * exact.MAX_BYTES


class _Request(Strict):
    literals: tuple[Literal, ...]
    case_id: str | int | None = None
    context: dict[str, Any] | None = None


class EvidenceService(ThreadingHTTPServer):
    """Call `serve_forever`. Port 0 picks a free one, which `url` then holds."""

    request_queue_size = 128

    def __init__(
        self, world_file: str | os.PathLike[str], port: int = 0, key: Signer | None = None
    ) -> None:
        self._key = key
        self._whole = FileProvider(world_file)
        # Any list of predicates makes a provider answer just what it is asked.
        self._by_literal = FileProvider(world_file, predicates=[])
        self._by_literal.fetch(Query())
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/evidence"

    def answer(self, query: Query) -> dict[str, Any]:
        """The claims about the query's literals, or with none, the standing world."""
        state = (self._by_literal if query.literals else self._whole).fetch(query)
        claims = [each for each in state.claims if not isinstance(each, SignedClaim)]
        tokens = [
            *state.signed_claims,
            *(e.signed for e in state.claims if isinstance(e, SignedClaim)),
        ]
        signed = [*dict.fromkeys(each.token for each in tokens)]
        if self._key:
            # Silence can't be signed. A predicate that the file lacks may be an alias of its own.
            own = {each.predicate.casefold() for each in self._whole.fetch(Query()).claims}
            asked = (each for each in query.literals if each.predicate.casefold() in own)
            unknown = (each for each in asked if not self._by_literal.fetch(Query((each,))).claims)
            denial = {"polarity": "-", "status": "verified"}
            claims += (Claim.model_validate(vars(each) | denial) for each in unknown)
            claims, signed = [], [*signed, sign_claims(self._key, claims)]
        reply = state.model_dump(exclude_defaults=True, exclude={"signed_claims"})
        reply["claims"] = [each.model_dump(exclude_defaults=True) for each in claims]
        return {**reply, "signed_claims": signed} if signed else reply


class _Handler(BaseHTTPRequestHandler):
    server: EvidenceService
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        try:
            reply = self.server.answer(self._query())
        except ValidationError:
            self._refuse(HTTPStatus.BAD_REQUEST, "expected {literals, case_id, context}")
        except ValueError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except ProviderError as error:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        else:
            self._send(HTTPStatus.OK, reply)

    def _query(self) -> Query:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > _MAX_REQUEST_BYTES:
            raise ValueError(f"expected a Content-Length of at most {_MAX_REQUEST_BYTES}")
        body = exact.loads(self.rfile.read(int(length)), _MAX_REQUEST_BYTES, 2 * exact.MAX_DEPTH)
        request = _Request.model_validate(body)
        return Query(request.literals, request.case_id, request.context or {})

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self.close_connection = True
        self._send(status, {"error": message})

    def _send(self, status: HTTPStatus, reply: object) -> None:
        body = exact.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _key(path: str) -> Signer:
    try:
        key = load_pem_private_key(Path(path).read_bytes(), password=None)
    except (OSError, ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise argparse.ArgumentTypeError(f"can't read {path} as an Ed25519 private key")
    return key


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m worldstate_providers.example_service",
        description="Serve the claims in a file as evidence, on loopback.",
    )
    parser.add_argument("world_file", metavar="WORLD_FILE", help="YAML or JSON with `claims`")
    parser.add_argument("--port", type=int, default=8181, help="default 8181; 0 picks a free one")
    parser.add_argument("--key", type=_key, help="an Ed25519 private key's PEM file, to sign with")
    options = parser.parse_args()
    try:
        service = EvidenceService(options.world_file, options.port, options.key)
    except ProviderError as error:
        parser.exit(1, f"error: {error}\n")
    except (OSError, OverflowError) as error:
        parser.exit(1, f"error: can't listen on port {options.port}: {error}\n")
    print(f"Serving evidence at {service.url}", flush=True)
    with service, contextlib.suppress(KeyboardInterrupt):
        service.serve_forever()


if __name__ == "__main__":
    main()
