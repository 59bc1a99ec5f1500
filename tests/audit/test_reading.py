"""`list`, `show` and `export`."""

import copy
import json
import subprocess
import sys
from html.parser import HTMLParser

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from guard import Guard
from guard.common.render import safe
from tests.audit.logs import KEY, MARKUP, as_text, rechain


def rows(result):
    assert result.exit_code == 0, result.output
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ("--tool mail", ["trusted", "untrusted"]),
        ("--tool refund --decision DENY", ["over budget", "short card"]),
        ("--reason approval_required", ["asked"]),
        ("--user bo --kind decision", ["outside seal", "revoked"]),
        ("--agent default", ["starter"]),
        ("--session s1 --kind decision --limit 2", ["lookup", "trusted"]),
        (
            "--tool mail --since 2020-01-01 --until 2999-01-01T00:00:00+02:00",
            ["trusted", "untrusted"],
        ),
        ("--since 2999-01-01", []),
        ("--until 2020-01-01", []),
    ],
)
def test_filters(audit, busy, filters, names):
    for log in (["--store", busy.store], [busy.file]):
        listed = rows(audit("list", *log, "--format", "json", *filters.split()))
        assert [each["decision_id"] for each in listed] == [busy.made[n].decision_id for n in names]


def test_a_time_needs_its_zone(audit, busy):
    result = audit("list", busy.file, "--since", "2026-01-01T10:00")
    assert (result.exit_code, "no time zone" in result.stderr) == (2, True)


def test_the_table_has_a_line_for_each_record(audit, busy):
    header, *lines = audit("list", busy.file).stdout.splitlines()
    assert header.split()[0] == "SEQ"
    assert [int(line.split()[0]) for line in lines] == [each["seq"] for each in busy.records]
    assert safe(MARKUP) in lines[busy.made["markup"].audit["seq"] - 1]


@pytest.mark.parametrize("command", ["list", "export"])
def test_an_empty_log_is_said_to_be_so(audit, command):
    result = audit(command, "-", input="")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "The log is empty.\n")


def test_show_tells_the_whole_story_of_a_call(audit, busy):
    decision = busy.made["approved"]
    shown = audit("show", decision.decision_id, "--store", busy.store).stdout
    assert shown.startswith(decision.proof[-1].statement)
    assert [line.split("  ")[-1] for line in shown.splitlines()[-4:]] == [
        "decided: step_up, approval_required",
        'approved by "max" as ["manager"]',
        "revalidated: allow, allowed",
        'result: succeeded, as "tx-9"',
    ]
    assert audit("show", decision.decision_id.upper(), busy.file).stdout == shown
    assert audit("show", decision.audit["seq"], "-", input=busy.file.read_bytes()).stdout == shown
    data = json.loads(audit("show", decision.audit["seq"], busy.file, "--format", "json").stdout)
    assert data["proof"] == [step.to_dict() for step in decision.proof]
    assert len(data["related"]) == 4


def test_show_finds_a_receipt_in_either_database(audit, pay, store):
    [decision, _] = pay(store, 1, 2)
    with Guard(store=store) as gate:
        gate.record_result(decision.decision_id, "failed")
    assert audit("show", decision.decision_id, "--store", store).stdout.endswith("result: failed\n")


def test_every_record_can_be_shown(audit, busy):
    for record in {each["kind"]: each for each in busy.records}.values():
        for form in ("tree", "json", "html"):
            result = audit("show", record["seq"], "--store", busy.store, "--format", form)
            assert (result.exit_code, record["hash"] in result.stdout) == (0, True)


@pytest.mark.parametrize("wanted", ["999", "0", "9" * 19, "f" * 32, "%", "\x00"])
def test_show_says_what_it_could_not_find(audit, busy, wanted):
    result = audit("show", wanted, "--store", busy.store)
    assert result.exit_code == 2
    assert "the log holds no" in result.stderr or "is neither" in result.stderr


def test_an_edited_record_is_shown_with_a_warning(audit, records):
    records[4]["answer"]["decision"] = "allow"
    result = audit("show", 5, "-", "--format", "html", input=records)
    assert result.exit_code == 1
    assert "edited" in result.stderr
    assert "edited" in Page(result.stdout).text


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_a_page_keeps_text_as_text_and_needs_nothing_else(audit, busy):
    decision = busy.made["markup"]
    page = Page(audit("show", decision.decision_id, busy.file, "--format", "html").stdout)
    assert safe(MARKUP) in page.text
    assert all(safe(step.statement) in page.text for step in decision.proof)
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not {name for name, _ in page.attributes} & {"src", "href", "onerror"}


def test_a_page_of_a_long_shared_proof_opens_each_step_once(audit, records):
    step = {"kind": "rule", "statement": "so", "fact": "f"}
    records[2]["proof"] = [{**step, "id": n, "uses": [n - 1] * 2 * (n > 0)} for n in range(2000)]
    page = Page(audit("show", 3, "-", "--format", "html", input=rechain(records)).stdout)
    ids = [value for name, value in page.attributes if name == "id"]
    assert sorted(ids) == sorted(f"step-{n}" for n in range(2000))


def test_every_kind_of_record_is_a_valid_ocsf_event(audit, busy, export, pay, tmp_path):
    store = f"sqlite:///{tmp_path}/guard.db"
    pay(store, 1)
    KEY.save(tmp_path / "key.pem")
    audit("checkpoint", "--store", store, "--key", tmp_path / "key.pem")
    rejection = copy.deepcopy(next(each for each in busy.records if each["kind"] == "approval"))
    rejection["ledger"].update(granted=False, status="rejected")
    more = rechain([*export(store), rejection, {**rejection, "kind": "a_later_kind"}])
    events = rows(audit("export", busy.file, "--format", "ocsf"))
    events += rows(audit("export", "-", "--format", "ocsf", input=more))
    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema(version="1.8.0"))
    schema = schemas.get_class_schema("api_activity", ["security_control"])
    validator = jsonschema.Draft202012Validator(schema)
    for event in events:
        validator.validate(event)
        assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]
    assert not validator.is_valid({**events[0], "stray": 1})
    assert {event["metadata"]["event_code"] for event in events} == {
        *("decision", "policy", "programs", "receipt", "approval", "released", "checkpoint"),
        *("session_opened", "goal_extended", "session_closed", "seal_revoked", "a_later_kind"),
        "outline",
    }
    assert events[-2]["disposition"] == "Rejected"


def test_ocsf_says_what_happened(audit, busy):
    events = rows(audit("export", busy.file, "--format", "ocsf"))
    by_name = {name: events[made.audit["seq"] - 1] for name, made in busy.made.items()}
    expected = {
        "lookup": (1, 1),
        "approved": (1, 8),
        "untrusted": (2, 2),
        "asked": (99, 14),
        "gate failed": (99, 27),
        "dry run": (3, 17),
    }
    for name, outcome in expected.items():
        assert (by_name[name]["action_id"], by_name[name]["disposition_id"]) == outcome
    event = by_name["untrusted"]
    assert event["actor"] == {"app_uid": "shop", "user": {"name": "ann"}, "session": {"uid": "s1"}}
    assert event["api"]["operation"] == "mail"
    assert rows(audit("export", busy.file, "--format", "nooa")) == [{"nooa": e} for e in events]


def test_an_export_resumes(audit, busy):
    lines = busy.file.read_text("utf-8").splitlines(keepends=True)
    for log in (["--store", busy.store], [busy.file]):
        result = audit("export", *log, "--after", 10)
        assert (result.exit_code, result.stdout) == (0, "".join(lines[10:]))
        assert "No record comes after" in audit("export", *log, "--after", len(lines)).stderr


def following(*arguments):
    command = [sys.executable, "-m", "guard", "audit", "export", "--follow", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_follow_writes_each_new_record_of_a_store(pay, store):
    [first] = pay(store, 1)
    with following("--store", store, "--after", "3") as follower:
        try:
            assert json.loads(follower.stdout.readline())["hash"] == first.audit["hash"]
            for decision in pay(store, 2, 3):
                assert json.loads(follower.stdout.readline())["hash"] == decision.audit["hash"]
        finally:
            follower.kill()


def test_follow_waits_for_the_rest_of_a_line(records, tmp_path):
    text, file = as_text(records), tmp_path / "log.jsonl"
    file.write_text(text[:-100], "utf-8")
    with following(file) as follower, file.open("a", encoding="utf-8") as writer:
        try:
            assert [json.loads(follower.stdout.readline()) for _ in range(5)] == records[:5]
            print(text[-100:], end="", file=writer, flush=True)
            assert json.loads(follower.stdout.readline()) == records[5]
        finally:
            follower.kill()
