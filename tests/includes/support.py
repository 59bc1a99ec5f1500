import json

import pytest

from guard import Guard, PolicyError

ROOT = """\
version: v1
include: [teams/*.yaml]
agents:
  - id: bot
    tools:
      - {name: refund, action: allow}
"""
PAY = """\
# The payments team.
agents:
  - id: bot
    tools:
      - name: refund
        forbid_if: [args.amount > 100]
"""


def write(folder, files):
    """Texts or data by name. Gives the first file's path."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / next(iter(files))


def gate_of(folder, files, **options):
    return Guard.from_file(write(folder, files), **{"store": "memory", **options})


def errors(folder, files):
    with pytest.raises(PolicyError) as caught:
        gate_of(folder, files)
    return str(caught.value).replace(f"{folder}/", "")


def tools(*entries, id="bot", **more):
    return {"agents": [{"id": id, "tools": list(entries)}], **more}


def refund(gate, amount):
    return gate.decide("refund", {"amount": amount}, agent_id="bot")


def narrowed(base, *teams):
    """The files of a base policy with teams that may only narrow it."""
    include = [{"path": "teams/*.yaml", "grants": False}]
    named = {f"teams/{'abc'[at]}.yaml": team for at, team in enumerate(teams)}
    return {"policy.yaml": {**base, "include": include}, **named}
