"""The Workload API's client and commands, against a stand-in on a local socket."""

import ssl
import subprocess
import sys

import pytest
from cryptography import x509

from guard.integrations.spiffe import BundleError, SvidError, verify_jwt_svid
from guard.integrations.spiffe_workload import WorkloadApi, WorkloadKeys
from tests.server.support import Server, refusal
from tests.server.workload_api import DOMAIN, PARTNER, SUPPORT, Authority, workload_api


@pytest.fixture
def workload():
    with workload_api() as running:
        yield running


def spiffe(*words):
    command = [sys.executable, "-m", "guard", "spiffe", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_fetch_writes_files_that_tls_can_use(workload, tmp_path):
    assert spiffe("fetch", "--socket", workload.socket, tmp_path).stdout == f"{SUPPORT}\n"
    for name, expected in (("svid.pem", workload.leaf), ("bundle.pem", workload.root)):
        assert x509.load_pem_x509_certificates((tmp_path / name).read_bytes()) == [expected]
    ssl.create_default_context().load_cert_chain(tmp_path / "svid.pem", tmp_path / "svid.key")
    assert (tmp_path / "svid.key").stat().st_mode & 0o077 == 0
    assert "PRIVATE" not in repr(WorkloadApi(workload.socket, 60).x509_identity())


def test_a_server_accepts_the_token_that_an_agent_fetches(workload, tmp_path):
    options = "--trust-domain", DOMAIN, "--spiffe-socket", workload.socket, "--audience", "gate"
    token = spiffe("token", "--socket", workload.socket, "--audience", "gate").stdout.strip()
    with Server(tmp_path, *options) as server:
        assert server.ask("decide", {"tool": "read"}, token)["decision"] == "allow"
        # The second is signed by a federated domain, whose bundle the API also serves.
        for other in (workload.authority.svid(), PARTNER.svid(aud="gate")):
            assert refusal(server.post("decide", {}, other)) == (401, "unauthenticated")


def test_keys_follow_a_rotation_and_old_ones_never_stand_in(workload):
    keys = WorkloadKeys(api := WorkloadApi(workload.socket, 60), DOMAIN, max_age=0)

    def verify(token):
        return str(verify_jwt_svid(token, keys, DOMAIN, "sealguard"))

    old = api.jwt_svid("sealguard")
    assert verify(old) == SUPPORT
    workload.authority = Authority("RS256", "key-2")
    new = api.jwt_svid("sealguard")
    assert verify(new) == SUPPORT
    with pytest.raises(SvidError):
        verify(old)
    workload.state = "refusing"
    with pytest.raises(BundleError, match="no identity issued"):
        verify(new)
    workload.state = "up"
    assert verify(new) == SUPPORT


def test_keys_are_kept_for_their_age(workload):
    keys = WorkloadKeys(WorkloadApi(workload.socket, 60), DOMAIN, max_age=3600)
    first, workload.state = keys.keys(), "refusing"
    assert keys.keys() is first


def test_each_failure_is_named(workload, tmp_path):
    with pytest.raises(BundleError, match="no JWT bundle for other"):
        WorkloadApi(workload.socket, 60).jwt_keys("other")
    workload.state = "silent"
    with pytest.raises(BundleError, match=r"(?i)deadline"):
        WorkloadApi(workload.socket, 0.2).x509_identity()
    with pytest.raises(BundleError, match="scheme must be set"):
        WorkloadApi(str(tmp_path)).jwt_svid("sealguard")
    ended = spiffe("token", "--socket", f"unix://{tmp_path}/none.sock")
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "does not exist" in ended.stderr
