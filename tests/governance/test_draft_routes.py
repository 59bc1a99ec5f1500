"""A draft's routes send nothing, and so no secret, until somebody has put it in force."""

from guard import Guard
from tests.providers.servers import servers

POLICY = """
evidence_routes:
  order: {%s}
agents: [{id: "*", tools: [{name: refund, action: allow, preconditions: [order(args.id)]}]}]
"""
CASES = "guard_test: 1\ncases: [{name: a, tool: refund, arguments: {id: 1}, expect: allow}]"
SQL = "type: sql, parameters: [id], query: 'SELECT :id', "


def test_trying_a_draft_reaches_no_database_and_no_service(tmp_path, monkeypatch):
    (tmp_path / "policy.yaml").write_text(POLICY % "type: file, path: none.yaml")
    (tmp_path / "cases.yaml").write_text(CASES)
    with servers() as serve, Guard.from_file(tmp_path / "policy.yaml", store="memory") as gate:
        address = f"127.0.0.1:{(server := serve()).server_port}"
        monkeypatch.setenv("SECRET", f"mysql://ann:hunter2@{address}/shop")
        for route in (
            f"type: rest, url: 'http://{address}/{{id}}', parameters: [id],"
            " headers_from_env: {X-Key: SECRET}",
            f"{SQL} url: 'postgres://{address}/shop'",
            f"{SQL} url_from_env: SECRET",
        ):
            draft = {"draft": POLICY % route}
            assert gate.handle({"op": "validate_draft", **draft})["risk"] == "high"
            assert "error" not in gate.handle({"op": "start_shadow", **draft})
            gate.decide("refund", {"id": 1})
            gate.handle({"op": "stop_shadow"})
            answer = gate.handle({"op": "shadow_draft", **draft})
            assert answer["counts"]["unjudged"]
        with_password = POLICY % f"{SQL} url: 'postgres://ann:hunter2@{address}/shop'"
        answer = gate.handle({"op": "validate_draft", "draft": with_password})
        assert not answer["valid"]
        assert "hunter2" not in str(answer)
        assert not server.connections
