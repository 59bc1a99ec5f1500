"""An analysis's answer, in words for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import click

from guard.cli._show import say, styled
from guard.common.render import safe
from guard.common.wording import brief, spell, spell_literal

Answer = Mapping[str, Any]

_COLOURS = {"none": "green", "confirmed": "red", "waived": "cyan"}
_ENDINGS = {"failed": "   fails", None: "   has no result yet"}


def show_analysis(answer: Answer) -> None:
    for each in answer.get("findings") or [answer]:
        _headline(each["verdict"], each)
        say(*(f"  {line}" for line in (_example(each["witness"]) if each["witness"] else ())))
        say(*(f"  depends on: {name}" for name in each["depends_on"]))
        if each.get("name"):
            say(f"  name: {spell(each['name'])}")
    for each in answer.get("waived", ()):
        _headline("waived", each)
        say(f"  because: {each['reason']}")
    tools = defaultdict(list)
    for each in answer.get("lies", ()):
        sources = " and ".join(each["sources"]) or "no lie needed"
        doubt = " (possible)" * (each["verdict"] == "possible")
        tools[each["agent_id"], sources + doubt].append(each["tool"])
    if tools:
        click.echo("\nThe fewest sources whose lie would get a call allowed:")
    for (agent, sources), names in tools.items():
        say(f"  {sources}: {', '.join(names)} by {agent}")


def _headline(word: str, answer: Answer) -> None:
    label = styled(f"{word}:", fg=_COLOURS.get(word, "yellow"), bold=True)
    place = f" [{answer['at']}]" if answer.get("at") else ""
    click.echo(f"{label} {safe(answer['summary'] + place)}")


def _example(witness: Answer) -> Iterator[str]:
    yield from (f"{key}: {brief(witness[key])}" for key in ("user", "goal") if witness.get(key))
    calls = [*witness.get("earlier", ()), witness]
    for number, call in enumerate(calls, 1):
        when = f" at {call['now']}" if "now" in call else ""
        yield f"{f'{number}. ' * (len(calls) > 1)}{call['tool']} {brief(call['arguments'])}{when}"
        others = [key for key in ("agent_id", "user", "session") if key in call]
        if others and call is not witness:
            yield f"   with {', '.join(f'{key} {brief(call[key])}' for key in others)}"
        yield from (f"   given {_claim(each)}" for each in call["claims"])
        yield from (f"   {_approval(each)}" for each in call.get("approvals", ()))
        if "result" in call:
            yield f"   returns {brief(call['result'])}"
        if ending := _ENDINGS.get(call.get("status", "succeeded")):
            yield ending


def _approval(answer: Answer) -> str:
    roles = f" as {' and '.join(answer['roles'])}" if answer.get("roles") else ""
    scope = "for the session" if answer["scope"] == "session" else "once"
    return f"is approved {scope} by {answer['approver']}{roles}"


def _claim(claim: Answer) -> str:
    arguments = map(spell, claim["arguments"])
    said = spell_literal(claim["predicate"], arguments, claim["polarity"] == "+")
    said += f" = {brief(claim['value'])}" if "value" in claim else ""
    return said + (f" from {claim['source']}" if "source" in claim else "")
