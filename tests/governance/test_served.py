"""Governance through `guard serve`."""

from tests.governance.support import SHOP, eventually, shop
from tests.server.support import ADMIN, AUDITOR, BACKEND, MANAGER, Server, refusal

CHANGING = "approve_draft", "approve_alias", "config_rollback", "config_reload", "start_shadow"


def reviewed(server, draft):
    review = server.ask("validate_draft", {"draft": draft}, AUDITOR)
    ids = [each["id"] for each in review["changes"]]
    return {"draft": draft, "base": review["base"], "accepted": ids}


def test_only_an_admin_activates_and_under_their_own_name(tmp_path):
    with Server(tmp_path, "--watch-config", policy=SHOP) as server:
        body = reviewed(server, shop("v2"))
        for token in (AUDITOR, BACKEND, MANAGER, server.agent()):
            for op in CHANGING:
                assert refusal(server.post(op, body, token)) == (403, "forbidden")
        assert server.post("approve_draft", {**body, "approver": "ann"}, ADMIN).status_code == 403
        assert server.ask("approve_draft", body, ADMIN)["version"] == "v2"
        assert server.ask("config_history", {}, AUDITOR)["history"][0]["by"] == "ops"
        assert refusal(server.post("approve_draft", body, ADMIN)) == (409, "base_moved")
        (tmp_path / "policy.yaml").write_text(shop("v3"))
        eventually(lambda: server.ask("decide", {"tool": "lookup"})["policy_version"] == "v3")
        assert 'sealguard_policy_info{version="v3"} 1' in server.client.get("/metrics").text


def test_workers_that_would_not_follow_refuse_a_change(tmp_path):
    with Server(tmp_path, "--workers", "2", policy=SHOP) as server:
        answer = server.post("approve_draft", reviewed(server, shop("v2")), ADMIN)
        assert refusal(answer) == (409, "read_only")
    assert (tmp_path / "policy.yaml").read_text() == SHOP
