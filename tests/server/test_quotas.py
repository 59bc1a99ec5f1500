"""One credential's flood, and a client that leaves before its answer."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.server.support import BACKEND, Server, answer_on, held_route, refusal

TOO_MANY = 429, "too_many_requests"
QUICK = {"tool": "quick"}


def test_past_its_concurrency_a_credential_is_refused_all_but_its_results(tmp_path):
    with (
        held_route() as (policy, arrived, release),
        Server(tmp_path, "--max-concurrent", "3", policy=policy) as server,
    ):
        allowed, agent = server.ask("decide", QUICK), server.agent()
        waiting = [server.send({"tool": "slow"}) for _ in range(3)]
        assert all(arrived.acquire(timeout=60) for _ in waiting)
        for path in ("/authorize", "/access/v1/evaluation", "open_session"):
            response = server.post(path, QUICK)
            assert (refusal(response), response.headers["Retry-After"]) == (TOO_MANY, "1")
            assert response.json().keys() == {"error"}
        result = {"decision_id": allowed["decision_id"], "status": "succeeded"}
        assert server.ask("record_result", result)["status"] == "succeeded"
        for token in (BACKEND, agent):
            assert server.ask("decide", QUICK, token)["decision"] == "allow"
        release.set()
        assert [answer_on(each)["decision"] for each in waiting] == ["allow"] * 3
        assert server.ask("decide", QUICK)["decision"] == "allow"
        assert 'operation="decide",status="429"} 1.0' in server.client.get("/metrics").text


def test_past_its_rate_an_agent_spends_nothing_until_it_has_waited(tmp_path):
    pay = {"tool": "pay", "arguments": {"pot": "one", "amount": 1}}
    with Server(tmp_path, "--agent-max-rate", "1") as server, ThreadPoolExecutor(30) as threads:
        agent, other = server.agent(), server.agent()
        statuses = list(
            threads.map(lambda _: server.post("decide", pay, agent).status_code, range(30))
        )
        assert set(statuses) == {200, 429}
        rest = {"pot": "one", "amount": 100 - statuses.count(200)}
        assert server.ask("decide", {**pay, "arguments": rest}, other)["decision"] == "allow"
        time.sleep(1)
        assert server.ask("decide", pay, agent)["reason"] == "budget_exceeded"


def test_the_description_says_what_may_be_refused(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    posts = {path: each["post"]["responses"] for path, each in paths.items() if "post" in each}
    assert [path for path in posts if "429" not in posts[path]] == ["/v1/record_result"]
    assert "Retry-After" in posts["/authorize"]["429"]["headers"]


def test_an_allow_is_taken_back_if_its_client_has_gone(tmp_path):
    with held_route() as (policy, arrived, release), Server(tmp_path, policy=policy) as server:
        leaving = server.send({"tool": "slow_pay"})
        assert arrived.acquire(timeout=60)
        leaving.close()
        server.ask("decide", QUICK)  # By its answer, the server has seen the other's end.
        release.set()
        deadline = time.monotonic() + 60
        while 'status="499"' not in server.client.get("/metrics").text:
            assert time.monotonic() < deadline
        answered = server.send({"tool": "slow_pay"})
        assert answer_on(answered)["decision"] == "allow"
        assert server.ask("decide", {"tool": "slow_pay"})["reason"] == "budget_exceeded"
