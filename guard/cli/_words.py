"""The answers of `guard config` and `guard analyze`, in words."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import click

from guard import Problem
from guard.cli._show import echo_problems, say, styled
from guard.common.render import safe
from guard.common.wording import brief, counted, spell, spell_literal

Answer = Mapping[str, Any]

_COLOURS = {"none": "green", "confirmed": "red", "possible": "yellow", "limit": "yellow"}


def _named(policy: Answer) -> str:
    return f"{policy['version']} (revision {policy['revision']})"


def show_status(answer: Answer) -> None:
    error = answer["last_error"]
    say(f"policy: {answer['path']}")
    if answer["provider"]:
        say(f"provider: {answer['provider']}")
    label = "last good version" if error else "version"
    say(f"{label}: {_named(answer) if answer['loaded'] else 'none'}")
    say(f"last event: {_event(answer['last_event']) if answer['last_event'] else 'none'}")
    if error:
        echo_problems((Problem(**each) for each in error["problems"]), "error")
        if not error["problems"]:
            say(f"error: {error['message']}")


def _event(event: Answer) -> str:
    said = event.get("error", "").partition("\n")[0] or event.get("note")
    parts = [
        event["at"][:19].replace("T", " "),
        f"{event['event']:14}",
        f"{event['revision'] or '-':16}",
        event.get("version"),
        event.get("by") and f"by {event['by']}",
        said,
    ]
    return "  ".join(filter(None, parts))


def show_history(answer: Answer) -> None:
    say(*map(_event, answer["history"]) if answer["history"] else ["The history is empty."])


def show_text(answer: Answer) -> None:
    """Byte for byte into a file or a pipe."""
    if sys.stdout.isatty():
        say(*answer["text"].splitlines())
    else:
        click.echo(answer["text"].encode(), nl=False)


def show_applied(answer: Answer) -> None:
    say(f"The policy is now {_named(answer)}.")


def show_candidates(answer: Answer) -> None:
    for each in answer["candidates"]:
        count = counted(each["count"], "decision")
        say(f"{each['alias']}={each['target']}  ({each['kind']}, {count})")
    if not answer["candidates"]:
        say("No near misses.")


def _show_changes(answer: Answer) -> None:
    for change in answer["changes"]:
        say(f"{change['risk']:6}  {change['kind']} {change['where']}")
        # In full: what a person accepts must not hide behind an ellipsis.
        for sign, side in (("-", "before"), ("+", "after")):
            if change[side] is not None:
                say(f"{sign:>9} {spell(change[side])}")
        say(f"{'':8}{change['why']}", f"{'':8}id {change['id']}")
    if not answer["changes"]:
        say("No change in what the policy says.")


def show_diff(answer: Answer) -> None:
    say(f"From {_named(answer['old'])} to {_named(answer['new'])}:")
    _show_changes(answer)
    show_analysis(answer["analysis"])
    say("", *answer["diff"].splitlines())


def show_validation(answer: Answer) -> None:
    for severity in ("error", "warning"):
        echo_problems((Problem(**each) for each in answer[f"{severity}s"]), severity)
    if answer["valid"]:
        _show_changes(answer)
        say(f"base: {answer['base']}")


def show_shadow(answer: Answer) -> None:
    for item in (*answer["flips"], *answer["unjudged"]):
        where = item.get("decision_id") or f"{item['at']} {item['case']}"
        kind = item.get("direction", "unjudged").replace("_", " ")
        say(f"{kind}: {item['tool']} {brief(item['arguments'])}  [{where}]")
        if "lacks" in item:
            say(*(f"  lacks {each['kind']}: {each['detail']}" for each in item["lacks"]))
        else:
            outcomes = (item[side] for side in ("before", "after"))
            say("  " + " -> ".join(f"{each['decision']} ({each['reason']})" for each in outcomes))
    counts = [f"{n} {kind.replace('_', ' ')}" for kind, n in answer["counts"].items() if n]
    say(f"Calls: {', '.join(counts) or 'none are recorded, and no cases were found'}.")
    show_analysis(answer["analysis"])


def show_analysis(answer: Answer) -> None:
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
        say(f"  {sources}: {', '.join(names)} by {agent}")


def _show_one(answer: Answer) -> None:
    verdict = styled(f"{answer['verdict']}:", fg=_COLOURS[answer["verdict"]], bold=True)
    place = f" [{answer['at']}]" if answer.get("at") else ""
    click.echo(f"{verdict} {safe(answer['summary'] + place)}")
    if answer["witness"]:
        say(*(f"  {line}" for line in _example(answer["witness"])))
    say(*(f"  depends on: {each}" for each in answer["depends_on"]))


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
