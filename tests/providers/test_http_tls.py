import socket
import ssl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from worldstate_providers import HttpProvider, ProviderError, Query


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def pem(authority, tmp_path):
    client = authority.issue_cert("gate.example")
    blobs = {
        "ca": authority.cert_pem,
        "other_ca": trustme.CA().cert_pem,
        "certificate": client.cert_chain_pems[0],
        "key": client.private_key_pem,
        "both": client.private_key_and_cert_chain_pem,
        "stranger": trustme.CA().issue_cert("gate.example").private_key_and_cert_chain_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(tmp_path / name)
    return {name: tmp_path / name for name in blobs}


@pytest.fixture
def serve_tls(serve, authority):
    def start(name="127.0.0.1", clients=ssl.CERT_NONE):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(context)
        authority.configure_trust(context)
        context.verify_mode = clients
        return serve(lambda _: {"version": "tls", "claims": []}, context)

    return start


def test_a_server_signed_by_the_bundle_is_trusted_and_may_hang_up(serve_tls, pem, fetch):
    server = serve_tls()
    provider = HttpProvider(server.url, ca_bundle=pem["ca"])
    for _ in range(2):
        assert fetch(provider).version == fetch(provider).version == "tls"
        server.hang_up()
    assert len(server.connections) == 2


@pytest.mark.parametrize(
    ("name", "bundle"), [("127.0.0.1", None), ("127.0.0.1", "other_ca"), ("other.example", "ca")]
)
def test_any_other_server_is_sent_nothing(serve_tls, pem, name, bundle):
    server = serve_tls(name)
    with pytest.raises(ProviderError, match="certificate that is not trusted"):
        HttpProvider(server.url, ca_bundle=pem.get(bundle)).fetch(Query())
    assert not server.requests


def test_a_client_certificate_is_presented(serve_tls, pem):
    server = serve_tls(clients=ssl.CERT_REQUIRED)

    def ask(certificate=None, key=None):
        files = {"client_certificate": pem.get(certificate), "client_key": pem.get(key)}
        return HttpProvider(server.url, ca_bundle=pem["ca"], **files).fetch(Query()).version

    assert ask("certificate", "key") == ask("both") == "tls"
    for certificate in (None, "stranger"):
        with pytest.raises(ProviderError):
            ask(certificate)
    assert len(server.requests) == 2


def test_a_wrong_or_encrypted_key_is_refused_at_construction(pem):
    url = "https://127.0.0.1/"
    with pytest.raises(ValueError, match="don't match"):
        HttpProvider(url, client_certificate=pem["certificate"], client_key=pem["stranger"])
    encrypted = serialization.load_pem_private_key(pem["key"].read_bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"password"),
    )
    pem["key"].write_bytes(encrypted)
    with pytest.raises(ValueError, match="encrypted"):
        HttpProvider(url, client_certificate=pem["certificate"], client_key=pem["key"])


def test_the_deadline_covers_the_handshake():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}/"
        with pytest.raises(ProviderError, match="did not answer within"):
            HttpProvider(url, timeout_seconds=0.2).fetch(Query())
