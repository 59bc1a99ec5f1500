"""A client of the SPIFFE Workload API, for this workload's SVIDs and its trust bundles."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from joserfc.jwk import ECKey, RSAKey

from guard.common.errors import GuardError
from guard.common.forking import PerProcess
from guard.integrations.spiffe import BundleError, Keys, SpiffeId

if TYPE_CHECKING:
    from spiffe import WorkloadApiClient

__all__ = ["WorkloadApi", "WorkloadKeys", "X509Identity"]

_RETRY_SECONDS = 1


class X509Identity(NamedTuple):
    """An X.509-SVID, its key and its trust domain's authorities, each as PEM."""

    spiffe_id: SpiffeId
    certificates: bytes
    private_key: bytes
    bundle: bytes

    def __repr__(self) -> str:
        return f"<X509Identity {self.spiffe_id}>"


class WorkloadApi:
    """`socket` is `unix:///PATH`. Each method raises `BundleError` if it gets no good answer."""

    def __init__(self, socket: str, timeout_seconds: float = 5) -> None:
        self._socket, self._timeout = socket, timeout_seconds

    def x509_identity(self) -> X509Identity:
        with self._client() as client:
            context = client.fetch_x509_context()
        svid = context.default_svid
        bundle = context.x509_bundle_set.get_bundle_for_trust_domain(svid.spiffe_id.trust_domain)
        authorities = bundle.x509_authorities if bundle else ()
        return X509Identity(
            SpiffeId.parse(str(svid.spiffe_id)),
            b"".join(each.public_bytes(Encoding.PEM) for each in svid.cert_chain),
            svid.private_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
            b"".join(sorted(each.public_bytes(Encoding.PEM) for each in authorities)),
        )

    def jwt_svid(self, audience: str) -> str:
        """A JWT-SVID for this workload, which the SPIFFE server signs."""
        with self._client() as client:
            return client.fetch_jwt_svid({audience}).token

    def jwt_keys(self, trust_domain: str) -> Keys:
        with self._client() as client:
            bundles = {each.trust_domain.name: each for each in client.fetch_jwt_bundles().bundles}
        if trust_domain not in bundles:
            raise BundleError(f"the Workload API has no JWT bundle for {trust_domain}")
        keys: dict[str, ECKey | RSAKey] = {}
        for kid, key in bundles[trust_domain].jwt_authorities.items():
            if isinstance(key, (ec.EllipticCurvePublicKey, rsa.RSAPublicKey)):
                pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
                keys[kid] = (RSAKey if isinstance(key, rsa.RSAPublicKey) else ECKey).import_key(pem)
        return keys

    @contextmanager
    def _client(self) -> Iterator["WorkloadApiClient"]:
        try:
            from spiffe import WorkloadApiClient
            from spiffe.errors import PySpiffeError
        except ImportError:
            raise GuardError(
                "the Workload API needs the extra: pip install 'sealguard[spiffe]'"
            ) from None
        try:
            with WorkloadApiClient(self._socket, self._timeout) as client:
                yield client
        except PySpiffeError as error:
            raise BundleError(f"the Workload API failed: {error}") from None


class WorkloadKeys:
    """A trust domain's JWT keys, fetched again after `max_age` seconds. Old keys never stand in."""

    def __init__(self, api: WorkloadApi, trust_domain: str, max_age: float = 10) -> None:
        self._api, self._trust_domain, self._max_age = api, trust_domain, max_age
        self._lock = PerProcess(threading.Lock)
        self._keys: Keys = {}
        self._failure: str | None = None
        self._good_until = -float("inf")

    def keys(self) -> Keys:
        with self._lock():
            if time.monotonic() >= self._good_until:
                try:
                    self._keys, self._failure = self._api.jwt_keys(self._trust_domain), None
                except BundleError as error:
                    # Remembered, or each waiting request would sit through a timeout of its own.
                    self._failure = str(error)
                lasts = min(_RETRY_SECONDS, self._max_age) if self._failure else self._max_age
                self._good_until = time.monotonic() + lasts
            if self._failure:
                raise BundleError(self._failure)
            return self._keys
