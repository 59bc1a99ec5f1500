"""The answers of `guard analyze`, in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import click

from guard.cli._show import styled
from guard.common.render import safe
from guard.common.wording import brief, spell, spell_literal

Answer = Mapping[str, Any]

_COLOURS = {"none": "green", "confirmed": "red", "possible": "yellow", "limit": "yellow"}


def show(answer: Answer) -> None:
    for each in answer.get("findings") or [answer]:
        _show_one(each)
    tools = defaultdict(list)
    for each in answer.get("lies", ()):
        sources = " and ".join(each["sources"]) or "no lie needed"
        doubt = " (possible)" * (each["verdict"] == "possible")
        tools[each["agent_id"], sources + doubt].append(each["tool"])
    if tools:
        click.echo("\nThe fewest sources whose lie would get a call allowed:")
    for (agent, sources), names in tools.items():
        click.echo(safe(f"  {sources}: {', '.join(names)} by {agent}"))


def _show_one(answer: Answer) -> None:
    verdict = styled(f"{answer['verdict']}:", fg=_COLOURS[answer["verdict"]], bold=True)
    place = f" [{answer['at']}]" if answer.get("at") else ""
    click.echo(f"{verdict} {safe(answer['summary'] + place)}")
    lines = list(_example(answer["witness"])) if answer["witness"] else []
    for line in (*lines, *(f"depends on: {each}" for each in answer["depends_on"])):
        click.echo(safe(f"  {line}"))


def _example(witness: Answer) -> Iterator[str]:
    yield from (f"{key}: {brief(witness[key])}" for key in ("user", "goal") if witness.get(key))
    calls = [*witness.get("earlier", ()), witness]
    for number, call in enumerate(calls, 1):
        when = f" at {call['now']}" if "now" in call else ""
        yield f"{f'{number}. ' * (len(calls) > 1)}{call['tool']} {brief(call['arguments'])}{when}"
        yield from (f"   given {_claim(each)}" for each in call["claims"])
        if "result" in call:
            yield f"   returns {brief(call['result'])}"


def _claim(claim: Answer) -> str:
    arguments = map(spell, claim["arguments"])
    said = spell_literal(claim["predicate"], arguments, claim["polarity"] == "+")
    said += f" = {brief(claim['value'])}" if "value" in claim else ""
    return said + (f" from {claim['source']}" if "source" in claim else "")
