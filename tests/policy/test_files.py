"""Policy files as people save them."""

import json

import pytest

from guard import Guard, Limits, PolicyError
from tests.policy.support import policy, problems, verified

TEXT = """\
version: 010
agents:
  - id: no
    tools:
      - &shared
        name: on
        action: allow
        forbid_if:
          - args.a == "é😀"
      - <<: *shared
        name: off
"""
ENTRY = {"name": "off", "action": "allow", "forbid_if": ['args.a == "é😀"']}
DATA = {"version": 10, "agents": [{"id": "no", "tools": [ENTRY]}]}
SPELLINGS = {
    "plain": TEXT,
    "bom": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "blank lines": TEXT.replace("\n", " \n\n"),
    "markers": f"---\n{TEXT}...\n",
    "capitals": TEXT.replace("allow", "Allow"),
    "json": json.dumps(DATA, separators=(",", ":")),
    "json with tabs": "\ufeff" + json.dumps(DATA, indent="\t", ensure_ascii=False),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_the_same_policy(spelling, tmp_path):
    (file := tmp_path / "policy").write_bytes(SPELLINGS[spelling].encode())
    gate = Guard.from_file(file)
    decisions = [gate.decide("off", {"a": a}, agent_id="no") for a in ("é😀", "e")]
    assert [decision.reason for decision in decisions] == ["forbidden", "allowed"]
    assert decisions[0].policy_version == "10"


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
FAULTY = {
    "empty": "# nothing\n",
    "expected a mapping": "- a\n",
    "unknown key '<a'": "<a: 1\n",
    "indent with spaces": "agents:\n\t- id: a\n",
    "second document": "version: 1\n---\nversion: 2\n",
    "appears twice": '{"version": 1, "version": 2}',
    "not supported": "version: !!python/name:os.sep ''\n",
    "control character": "version: \x00\n",
    "finite": "version: .inf\n",
    "no anchor": "agents: &a [*a]\n",
    "aliases written out": LAUGHS,
    "nested deeper": "version: " + "[" * 100 + "]" * 100,
}


@pytest.mark.parametrize("words", FAULTY)
def test_a_faulty_file_is_refused_with_its_cause(words):
    assert words in str(problems(FAULTY[words])[0])


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(PolicyError, match="can't read the file"):
        Guard.from_file(tmp_path / "absent.yaml")
    (file := tmp_path / "wide.yaml").write_text(TEXT, "utf-16")
    with pytest.raises(PolicyError, match="not UTF-8"):
        Guard.from_file(file)


def test_the_size_limit_is_exact_and_in_bytes():
    text = "version: é\nagents: []\n"
    size = len(text.encode())
    assert Guard(text, limits=Limits(policy_bytes=size)).decide("t").policy_version == "é"
    assert "larger than" in problems(text, limits=Limits(policy_bytes=size - 1))[0].message


def test_a_thousand_tools_share_a_large_define():
    entries = [
        {"name": f"t{n}", "action": "allow", "forbid_if": ["user in banned or locked(user)"]}
        for n in range(1000)
    ]
    keys = {
        "define": {"banned": [f"u{n}" for n in range(5000)]},
        "world_state": {"claims": [verified("locked", f"v{n}") for n in range(1000)]},
    }
    gate = Guard(policy(*entries, **keys))
    decisions = [gate.decide("t999", user=user).decision for user in ("u4999", "v999", "w")]
    assert decisions == ["deny", "deny", "allow"]
