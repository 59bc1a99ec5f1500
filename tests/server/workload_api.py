"""A stand-in for a SPIFFE server and its agent: keys, SVIDs, and a Workload API on a socket."""

import json
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import grpc
import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from spiffe._proto import workload_pb2 as messages
from spiffe._proto import workload_pb2_grpc as services

DOMAIN = "shop.example"
SUPPORT = f"spiffe://{DOMAIN}/ns/prod/support"


class Authority:
    """Signs with PyJWT, so that the product's own library is not on both sides."""

    def __init__(self, algorithm="ES256", kid="key-1"):
        curve = {"ES256": ec.SECP256R1, "ES384": ec.SECP384R1, "ES512": ec.SECP521R1}.get(algorithm)
        self.key = (
            ec.generate_private_key(curve()) if curve else rsa.generate_private_key(65537, 2048)
        )
        self.algorithm, self.kid = algorithm, kid

    def jwk(self, use="jwt-svid"):
        public = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.key.public_key(), True)
        public.pop("key_ops", None)
        return {**public, "kid": self.kid, "use": use}

    def bundle(self, use="jwt-svid"):
        return json.dumps({"keys": [self.jwk(use)], "spiffe_sequence": 1})

    def svid(self, sub=SUPPORT, header=None, **changes):
        """A claim given as None is left out."""
        claims = {"sub": sub, "aud": ["sealguard"], "exp": int(time.time()) + 3600, **changes}
        payload = json.dumps({name: each for name, each in claims.items() if each is not None})
        header = {"kid": self.kid} if header is None else header
        return jwt.api_jws.encode(payload.encode(), self.key, self.algorithm, header)


def certificate(uri, key, signer, *, is_authority):
    def name(of_authority):
        return x509.Name.from_rfc4514_string("O=authority" if of_authority else "O=workload")

    now, signs = datetime.now(UTC), {"key_cert_sign": is_authority, "crl_sign": is_authority}
    usage = x509.KeyUsage(
        not is_authority, *[False] * 4, **signs, encipher_only=False, decipher_only=False
    )
    return (
        x509.CertificateBuilder(name(True), name(is_authority), key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(hours=1))
        .add_extension(x509.SubjectAlternativeName([x509.UniformResourceIdentifier(uri)]), False)
        .add_extension(x509.BasicConstraints(is_authority, None), True)
        .add_extension(usage, True)
        .sign(signer, hashes.SHA256())
    )


class Workload(services.SpiffeWorkloadAPIServicer):
    """Like a real agent, it wants the security header, and leaves its streams open."""

    def __init__(self):
        self.authority, self.state = Authority(), "up"
        root_key, self.key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self.root = certificate(f"spiffe://{DOMAIN}", root_key, root_key, is_authority=True)
        self.leaf = certificate(SUPPORT, self.key, root_key, is_authority=False)

    def FetchJWTSVID(self, request, context):
        self._admit(context)
        token = self.authority.svid(aud=list(request.audience))
        return messages.JWTSVIDResponse(svids=[messages.JWTSVID(spiffe_id=SUPPORT, svid=token)])

    def FetchJWTBundles(self, request, context):
        bundles = {
            f"spiffe://{DOMAIN}": self.authority.bundle().encode(),
            "spiffe://partner.example": PARTNER.bundle().encode(),
        }
        return self._stream(context, messages.JWTBundlesResponse(bundles=bundles))

    def FetchX509SVID(self, request, context):
        svid = messages.X509SVID(
            spiffe_id=SUPPORT,
            x509_svid=self.leaf.public_bytes(Encoding.DER),
            x509_svid_key=self.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()),
            bundle=self.root.public_bytes(Encoding.DER),
        )
        return self._stream(context, messages.X509SVIDResponse(svids=[svid]))

    def _admit(self, context):
        if dict(context.invocation_metadata()).get("workload.spiffe.io") != "true":
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "security header missing")
        if self.state == "refusing":
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "no identity issued")

    def _stream(self, context, message):
        self._admit(context)
        ended = threading.Event()
        if context.add_callback(ended.set):
            if self.state != "silent":
                yield message
            ended.wait(60)


PARTNER = Authority(kid="partner-1")


@contextmanager
def workload_api():
    # A socket's path is too short for pytest's own folders.
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(8) as threads:
        workload, server = Workload(), grpc.server(threads)
        workload.socket = f"unix://{folder}/api.sock"
        services.add_SpiffeWorkloadAPIServicer_to_server(workload, server)
        server.add_insecure_port(workload.socket)
        server.start()
        try:
            yield workload
        finally:
            server.stop(0).wait()
