"""The shop's policy on write calls from tau2-bench (Sierra Research), and on their faulty twins."""

import json
from pathlib import Path
from urllib.parse import unquote

import pytest

from guard import Guard
from tests.providers.servers import servers, verified
from worldstate_providers.exact import dumps, loads

ROOT = Path(__file__).parent.parent
SCENARIO, DATA = ROOT / "scenarios/tau_retail", ROOT.parent / "shared/cases/retail"
ROUTED = ("order", "variant", "payment_method")

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"the shop's calls are not at {DATA}")


def check_every_call(policy, keep=None):
    """`keep(table, id, record)` puts a record where the gate will look, in place of its claim."""
    requests, labels = (
        (DATA / name).read_text("utf-8").splitlines()
        for name in ("requests.jsonl", "expected.jsonl")
    )
    assert len(labels) == 377
    with Guard.from_file(policy, store="memory") as gate:
        for request, label in zip(map(loads, requests), map(json.loads, labels), strict=True):
            for claim in [
                each for each in request["claims"] if keep and each["predicate"] in ROUTED
            ]:
                # The calls see the shop at different moments.
                keep(f"{claim['predicate']}s", *claim["arguments"], claim.get("value"))
                request["claims"].remove(claim)
            answer = gate.handle(request)
            assert answer["case_id"] == label["case_id"]
            assert answer["execution_allowed"] == label["allow"], label
            assert "evidence_unavailable" not in [each["code"] for each in answer["findings"]]
            if not label["allow"]:
                assert label["rule"] in [each["subject"] for each in answer["findings"]], label


@pytest.fixture
def tables(shop):
    shop.run(*(SCENARIO / "shop.sql").read_text().split(";")[:-1])
    return shop


@needs_data
def test_every_decision_and_the_rule_that_each_refusal_names():
    check_every_call(SCENARIO / "policy.yaml")


@needs_data
def test_with_evidence_from_sql(tables):
    def keep(table, id, record):
        tables.run(f"DELETE FROM {table} WHERE id = :id", id=id)
        if record:
            row = {k: v if type(v) in (str, bool) else dumps(v) for k, v in record.items()}
            into = f"{table} (id, {', '.join(row)}) VALUES (:id, :{', :'.join(row)})"
            tables.run(f"INSERT INTO {into}", id=id, **row)

    if tables.kind == "sqlite":
        tables.run("PRAGMA synchronous = off")
    check_every_call(SCENARIO / "sql.yaml", keep)


@needs_data
def test_with_evidence_from_a_rest_service(tmp_path):
    records = {}

    def respond(exchange):
        record = records.get(unquote(exchange.path))
        return {"data": record} if record else exchange.send({"error": "not found"}, 404)

    with servers() as serve:
        port = serve(respond).server_port
        for name in ("policy.yaml", "rest.yaml"):
            (tmp_path / name).write_text((SCENARIO / name).read_text().replace("8190", str(port)))
        check_every_call(
            tmp_path / "rest.yaml", lambda table, id, one: records.update({f"/{table}/{id}": one})
        )


def test_the_invented_shop(tables):
    tool = "exchange_delivered_order_items"
    with Guard.from_file(SCENARIO / "sql.yaml", store="memory") as gate:
        for order, new, broken in [
            ("#2", "gold", ["gift-card-covers-difference"]),
            ("#2", "green", ["available"]),
            ("#2", "kettle", ["same-product"]),
            ("#1", "blue", ["delivered"]),
            ("#2", "blue", []),
        ]:
            call = {"order_id": order, "item_ids": ["red"], "new_item_ids": [new]}
            call["payment_method_id"] = "gift"
            claims = [verified("authenticated", "nora"), verified("confirmed", tool, value=call)]
            decision = gate.decide(tool, call, agent_id="retail-agent", user="nora", claims=claims)
            assert [each.subject for each in decision.findings] == broken
        assert decision.execution_allowed
