"""`guard audit export` with a filter: it verifies, and shows nothing of the other records."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner

from guard import Guard, SigningKey
from guard.cli import main
from guard.cli._dates import moment
from tests.audit.logs import as_version_1
from worldstate_providers.exact import reload

RELEASE = Path(__file__).parents[1] / "compatibility" / "0.1.0"
POLICY = """
agents:
  - id: "*"
    tools:
      - {name: pay, action: allow, forbid_if: ['any(c.result == "" for c in done.pay(to=args.to))']}
      - {name: mail, action: allow, preconditions: [from_goal(args.to)]}
      - {name: wire, action: ask}
"""


def pay(gate, user, to):
    made = gate.decide("pay", {"to": to, "memo": f"{user}-memo"}, user=user)
    gate.record_result(made.decision_id, "succeeded", f"{user}-result")
    return made.decision_id


@pytest.fixture
def log(audit, tmp_path):
    store, key = f"sqlite:///{tmp_path}/guard.db?synchronous=normal", SigningKey.generate()
    with Guard(POLICY + "# bobby's policy", store=store) as gate:
        bobs = pay(gate, "bobby", "shared")
    with Guard(POLICY, store=store) as gate:
        for user in ("bobby", "ann"):
            session = gate.session(user=user, session="chat", goal=f"Mail {user}@x.org. " * 30)
            assert session.decide("mail", {"to": f"{user}@x.org"}).execution_allowed
            gate.handle({"op": "close_session", "session": "chat"})
        middle = datetime.now(UTC).isoformat()
        first, *_ = [pay(gate, "ann", "own") for _ in range(5)]
        gate.approve(gate.decide("wire", user="ann").approval_id, "max")
        pay(gate, "ann", "shared")
        pay(gate, "Ann", "other")
    key.save(tmp_path / "key")
    (kept := tmp_path / "kept").write_text(
        audit("checkpoint", "--store", store, "--key", tmp_path / "key").stdout
    )
    signed = "--key", key.public_key, "--checkpoint", kept
    return SimpleNamespace(store=store, signed=signed, bobs=bobs, first=first, middle=middle)


def test_a_slice_verifies_and_shows_no_other_record(audit, log):
    for words, decisions in [
        (["--user", "ann"], 8),
        (["--user", "ann", "--session", "chat"], 1),
        (["--decision-id", log.first.upper()], 1),
        (["--since", log.middle], 8),
        (["--until", "yesterday"], 0),
    ]:
        cut = audit("export", "--store", log.store, *words)
        kinds = [
            each["kind"] for each in map(reload, cut.stdout.splitlines()) if "omitted" not in each
        ]
        assert (cut.exit_code, kinds.count("decision")) == (0, decisions)
        for command in (["verify", "--proofs", *log.signed], ["replay"], ["list"]):
            assert (result := audit(*command, "-", input=cut.stdout)).exit_code == 0, result.output
        for form in ("jsonl", "flat", "ocsf"):
            assert (
                "bobby"
                not in audit("export", "--store", log.store, "--format", form, *words).stdout
            )
        assert audit("export", "-", *words, input=cut.stdout).exit_code == 0


def test_a_slice_says_what_it_lacks(audit, log):
    cut = audit("export", "--store", log.store, "--user", "ann")
    for said in ("can't prove", "1 decision read calls outside it", '"Ann"'):
        assert said in cut.stderr
    assert "Ann-memo" not in cut.stdout
    assert '"approver":"max"' in cut.stdout
    assert "7 decisions reproduced" in audit("replay", "-", input=cut.stdout).stdout
    assert "slice" in audit("verify", "-", input=cut.stdout).stdout
    assert audit("verify", "-", input=cut.stdout.replace("ann-memo", "a")).exit_code == 1
    assert audit("export", "--store", log.store, "--user", "ann", "--follow").exit_code == 2


def test_a_refusal_that_quotes_another_persons_call_is_left_out(audit, tmp_path):
    store = f"sqlite:///{tmp_path}/guard.db"
    with Guard(POLICY, store=store) as gate:
        made = gate.decide("pay", {"to": "shared", "memo": "bobby-memo"}, user="bobby")
        gate.record_result(made.decision_id, "succeeded", "")
        refused = gate.decide("pay", {"to": "shared"}, user="ann")
    assert "bobby" in refused.findings[0].message
    for wanted in (("--user", "ann"), ("--decision-id", refused.decision_id)):
        cut = audit("export", "--store", store, *wanted)
        assert ("bobby" in cut.stdout, "Left out: 1 decision" in cut.stderr) == (False, True)
        assert audit("verify", "-", input=cut.stdout).exit_code == 0
    assert refused.decision_id in audit("export", "--store", store, "--until", "now").stdout


def test_a_slice_of_an_erased_or_pruned_log_verifies(audit, log, tmp_path):
    words = "--store", log.store
    assert audit("erase", *words, "--user", "bobby", "--yes").exit_code == 0
    erased = audit("export", *words, "--until", "now").stdout
    assert '"erased":' in erased
    prune = ["store", "prune", *words, "--before", log.middle, "--archive", str(tmp_path / "old")]
    assert CliRunner().invoke(main, prune).exit_code == 0
    for cut in (erased, audit("export", *words, "--user", "ann").stdout):
        assert (result := audit("replay", "-", input=cut)).exit_code == 0, result.output
        assert (result := audit("verify", "-", *log.signed, input=cut)).exit_code == 0, (
            result.output
        )


def test_a_slice_of_the_first_release_verifies(audit):
    file, kept = RELEASE / "export.jsonl", RELEASE / "checkpoint.jsonl"
    signed = "--key", reload(kept.read_text())["key"], "--checkpoint", kept
    for user in ("ann", "max"):
        cut = audit("export", file, "--user", user).stdout
        assert ('"ann"' in cut) == (user == "ann")
        assert (result := audit("verify", "-", *signed, input=cut)).exit_code == 0, result.output


def test_a_record_that_has_a_copy_of_another_call_is_left_out(audit, log):
    cut = audit("export", "-", "--user", "ann", input=as_version_1(log.store))
    assert ("bobby" in cut.stdout, "ann-memo" in cut.stdout) == (False, True)
    assert "Left out: 1 decision" in cut.stderr


@pytest.mark.parametrize(
    "text",
    [
        *("2026-01-31", "2026/1/31", "20260131", "31 Jan 2026", "January 31st, 2026", "31/01/2026"),
        *("1/31/2026", "31.1.2026", "2026-01-31 0:00Z", "2026-01-31T02:00+02:00", "31-Jan-2026"),
        *(" 2026-01-31 00:00:00 UTC", "30 January 2026 at 19:00 -05:00", "2026-01-31t00:00:00.0z"),
    ],
)
def test_a_date_is_read_as_people_type_it(text):
    assert moment(text) == datetime(2026, 1, 31, tzinfo=UTC)


def test_a_time_may_be_counted_back():
    for text, hours in [("now", 0), ("2 days ago", 48), ("1w", 168), ("60 minutes ago", 1)]:
        assert abs(datetime.now(UTC) - moment(text) - timedelta(hours=hours)).total_seconds() < 60
    assert moment("Feb 2026") == moment("2026-02") == datetime(2026, 2, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("03/04/2026", "could be 2026-03-04 or 2026-04-03"),
        ("2026-03-04 10:00", "has no time zone"),
        ("3.4.2026 10:00", "could be 2026-03-04 or 2026-04-03"),
        *((each, "is not a time") for each in ("", "31 Feb 2026", "3/4/26", "1m", "999999999 w")),
    ],
)
def test_a_doubtful_date_is_refused(text, said):
    with pytest.raises(click.BadParameter, match=said):
        moment(text)
