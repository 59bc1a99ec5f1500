"""The answers of `guard config` and `guard analyze`, in words."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from guard import Problem
from guard.cli._findings import show_analysis
from guard.cli._show import echo_problems, say
from guard.common.wording import brief, counted, spell

Answer = Mapping[str, Any]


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
