"""`guard audit report`."""

import json
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from guard import Guard, SigningKey
from guard.audit import shelf
from guard.audit.report.tally import _Timeline
from guard.cli import main
from tests.audit.logs import MARKUP, as_version_1, rechain
from tests.audit.shop import guard

POLICY = """
version: v1
budgets:
  refunds: {limit: 1000, per: [user], window: 24h}
  calls: {limit: 50}
agents:
  - id: "*"
    tools:
      - name: refund
        action: allow
        ask_if: [{id: large, when: args.amount > 500}]
        approvers: [manager]
        spend: {refunds: args.amount, calls: 1}
"""


@pytest.fixture
def shop(tmp_path):
    """Its store, and the time between its two policies."""
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    with Guard(POLICY, store=store) as gate:

        def refund(user, amount, **more):
            return gate.decide("refund", {"amount": amount}, user=user, **more)

        first = refund("ann", Decimal("0.1"))
        assert gate.revalidate(first.decision_id).valid
        gate.approve(refund("ann", 600).approval_id, "maria", ["manager"])
        gate.record_result(refund("ann", 600).decision_id, "succeeded")
        assert refund("ann", 400).decision == "deny"
        gate.approve(refund("bob", 700).approval_id, "maria", ["manager"], granted=False)
        gate.record_result(refund("bob", 80).decision_id, "failed")
        refund("bob", 1, dry_run=True)
    between = datetime.now(UTC).isoformat()
    with Guard(POLICY.replace("v1", "v2"), store=store) as gate:
        gate.record_result(first.decision_id, "succeeded")
        gate.record_result(gate.decide("refund", {"amount": 5}, user="bob").decision_id, "unknown")
    return store, between


@pytest.fixture
def report(audit):
    def run(*words, status=0, **more):
        result = audit("report", "--json", *words, **more)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout, parse_float=Decimal)

    return run


def rows(report, table, *names):
    return [tuple(map(row.get, names)) for row in report["tables"][table]["rows"]]


@pytest.mark.parametrize("in_memory", [2, 2000])
def test_the_figures(report, shop, monkeypatch, in_memory):
    monkeypatch.setattr(shelf, "_MOST_IN_MEMORY", in_memory)
    found = report("--store", shop[0])
    counts = {"allow": 4, "step_up": 2, "deny": 1}
    assert found["totals"] == {**counts, "rechecks": 1, "dry_runs": 1, "erased": 0, "ran_anyway": 0}
    assert found["tables"]["tools"]["rows"] == [{"tool": "refund", **counts}]
    assert sum(bar["allow"] for bar in found["timeline"]) == 4
    assert rows(found, "rules", "rule", "step_up", "deny") == [("large", 2, 0), ("refunds", 0, 1)]
    assert rows(found, "pots", "budget", "pot", "net", "returned", "peak", "limit") == [
        ("refunds", "ann", Decimal("600.1"), 0, Decimal("600.1"), 1000),
        ("refunds", "bob", 5, 80, 80, 1000),
        ("calls", "all", 3, 1, 3, 50),
    ]
    assert rows(found, "approvals", "approver", "granted", "rejected") == [("maria", 1, 1)]
    assert rows(found, "no_result", "user") == [("bob",)]
    assert rows(found, "policy_changes", "version") == [("v1",), ("v2",)]
    assert rows(found, "policies", "version", "decisions") == [("v1", 6), ("v2", 1)]


def test_a_period_counts_its_own_records_and_later_results(report, shop):
    store, between = shop
    before, after = (report("--store", store, each, between) for each in ("--until", "--since"))
    assert (before["totals"]["allow"], after["totals"]["allow"]) == (3, 1)
    assert rows(before, "no_result") == []
    assert rows(after, "pots", "pot", "spent") == [("all", 1), ("bob", 5)]
    assert before["log"] == after["log"]


def test_version_1_gives_the_same_spend(report, shop):
    old = report("-", input=as_version_1(shop[0]))
    assert old["tables"]["pots"] == report("--store", shop[0])["tables"]["pots"]


def test_a_log_that_rests_on_an_archive_is_verified_only_with_it(audit, report, tmp_path):
    store, archive = f"sqlite:///{tmp_path}/guard.db", tmp_path / "archive"
    (key := SigningKey.generate()).save(tmp_path / "key.pem")
    with Guard(POLICY, store=store) as gate:
        gate.decide("refund", {"amount": 1}, user="cy")
        guard("store", "prune", "--store", store, "--before", "now", "--archive", archive)
        gate.decide("refund", {"amount": 1}, user="cy")
    audit("checkpoint", "--store", store, "--key", tmp_path / "key.pem")
    live = audit("export", "--store", store).stdout
    for log, status in ((live, "partial"), (archive.read_text() + live, "verified")):
        assert report("-", "--key", key.public_key, input=log)["log"]["status"] == status


def test_a_denial_that_is_rewritten_as_an_allow_fails(export, report, tmp_path):
    store, tool = f"sqlite:///{tmp_path}/guard.db", {"name": "pay", "action": "deny"}
    with Guard({"agents": [{"id": "*", "tools": [tool]}]}, store=store) as gate:
        gate.decide("pay")
    records = export(store)
    records[-1]["ledger"].update(decision="allow", reason="allowed")
    assert "unsound proof" in report("-", input=rechain(records), status=1)["log"]["faults"][0]


def test_it_says_how_far_the_log_verified(audit, export, report, shop, pay, tmp_path):
    (key := SigningKey.generate()).save(tmp_path / "key.pem")
    trusting = "--store", shop[0], "--key", key.public_key
    assert report("--store", shop[0])["log"]["status"] == "unsigned"
    audit("checkpoint", "--store", shop[0], "--key", tmp_path / "key.pem")
    assert report(*trusting)["log"]["status"] == "verified"
    with Guard(POLICY, store=shop[0]) as gate:
        gate.decide("refund", {"amount": 1}, user="cy")
    log = report(*trusting)["log"]
    assert (log["status"], log["unsigned"]) == ("partial", 1)
    records = export(shop[0])
    records[3]["body"]["case"]["call"]["user"] = "eve"
    log = report("-", input=records, status=1)["log"]
    assert log["status"] == "failed"
    assert "edited" in log["faults"][0]
    assert report("-", input="", status=1)["log"]["status"] == "failed"


def test_what_is_erased_still_counts_but_is_not_named(audit, report, shop):
    words = ["audit", "erase", "--store", shop[0], "--user", "ann", "--yes"]
    assert CliRunner().invoke(main, words).exit_code == 0
    found = report("--store", shop[0])
    assert not re.search(r"\bann\b", str(found))
    assert (found["totals"]["allow"], found["totals"]["erased"]) == (4, 4)
    assert ("(erased or redacted)", Decimal("600.1")) in rows(found, "pots", "budget", "net")
    assert found["log"]["erased"] >= 4


def test_long_tables_say_what_they_leave_out(audit, report, shop):
    pots = report("--store", shop[0], "--rows", 1)["tables"]["pots"]
    assert (pots["total"], len(pots["rows"])) == (3, 1)
    assert "And 2 more" in audit("report", "--store", shop[0], "--rows", 1).stdout


def test_users_text_stays_text(audit, tmp_path):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    with Guard(POLICY, store=store) as gate:
        gate.decide(MARKUP, {})
        asked = gate.decide("refund", {"amount": 600}, user=(name := MARKUP[:-1]), agent_id=name)
        gate.approve(asked.approval_id, f"{name}!", ["manager", name])
        assert gate.decide("refund", {"amount": 600}, user=name, agent_id=name).decision == "allow"
    for form in ("text", "json", "html"):
        text = audit("report", "--store", store, "--format", form).stdout
        assert text.count("alert(1)") >= 6
        assert not re.search("[\x00\x1b\u202e\u2028]", text)
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(text)
    assert "rect" in tags
    assert not {"script", "img", "link", "src", "href", "onerror"} & {*tags}
    assert "default-src 'none'" in text


@pytest.mark.parametrize("form", ["text", "json", "html"])
def test_every_kind_of_record(audit, busy, form):
    assert audit("report", busy.file, "--format", form).exit_code == 0


@pytest.mark.parametrize("apart", [timedelta(seconds=50), timedelta(days=1), timedelta(days=9000)])
def test_a_timeline_stays_short_and_loses_nothing(apart):
    timeline = _Timeline()
    for step in range(300):
        timeline.add(datetime(2026, 1, 1, tzinfo=UTC) + step * apart, "deny")
    assert 6 < len(timeline.rows()) <= 48
    assert sum(bar["deny"] for bar in timeline.rows()) == 300
