"""`guard evidence`: tries a policy's routes by hand."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from guard import InvalidInputError
from guard.claims.rules import Variable, read_pattern
from guard.claims.world import World
from guard.cli._inputs import open_policy
from guard.cli._options import flag, option, policy_option
from guard.cli._providers import given_providers
from guard.cli._show import json_lines, say
from guard.common.errors import TextError, did_you_mean
from guard.common.wording import counted, spell, spell_literal
from guard.evidence.gathering import stamped
from guard.evidence.sources import Route, Sources
from guard.policy.model import Policy
from worldstate_providers import Claim, Literal, ProviderError, Query, WorldState
from worldstate_providers.exact import DataError, loads


@click.group("evidence")
def command() -> None:
    """Try the sources of a policy's claims."""


@command.command()
@click.argument("claim")
@policy_option
@option("--agent ID", "The agent, for a route that is told of the call.", default="default")
@option("--user NAME", "Likewise, the user.")
@option("--tool NAME", "Likewise, the tool.")
@option("--arguments JSON", "Likewise, the call's arguments.", default="{}")
@flag("--json", "Print the answers as JSON.")
def ask(claim: str, policy: Any, agent: str, arguments: str, json: bool, **call: Any) -> None:
    """Ask the route for one CLAIM, such as 'order("17")', and show its answer or why it fails.

    Here the policy is policy.yaml by default. The exit status is 1 if a route fails, or if what it
    says would not count.
    """
    loaded = open_policy(policy or Path("policy.yaml"))
    literal = _read_literal(claim, loaded)
    try:
        call |= {"agent_id": agent, "arguments": loads(arguments)}
    except DataError as error:
        raise InvalidInputError(f"--arguments: {error}") from None
    if not isinstance(call["arguments"], dict):
        raise InvalidInputError("--arguments must be a JSON object")
    with closing(Sources(loaded, given_providers())) as sources:
        routes = sources.routes[literal.predicate]
        answers = [_answer(route, literal, call, loaded) for route in routes]
    say(*json_lines(answers) if json else (line for each in answers for line in _lines(each)))
    if any(each["error"] or any(one["flaw"] for one in each["claims"]) for each in answers):
        raise SystemExit(1)


def _read_literal(text: str, policy: Policy) -> Literal:
    vocabulary = policy.vocabulary

    def routed(name: str, arity: int) -> str:
        if (predicate := vocabulary.predicate(name)) not in vocabulary.routed:
            hint = did_you_mean(name, vocabulary.routed) or "add one under `evidence_routes`"
            raise TextError(f"{name} has no route", hint)
        if (needed := vocabulary.arities.get(predicate, arity)) != arity:
            raise TextError(f"{name} takes {counted(needed, 'argument')}, not {arity}")
        return predicate

    try:
        pattern = read_pattern(text, routed)
    except TextError as error:
        raise InvalidInputError("; ".join(filter(None, [str(error), error.hint]))) from None
    if not pattern.positive or any(isinstance(each, Variable) for each in pattern.terms):
        raise InvalidInputError('expected a claim with its text in quotes, such as order("A17")')
    return Literal(predicate=pattern.predicate, arguments=pattern.terms)


def _answer(route: Route, literal: Literal, call: dict[str, Any], policy: Policy) -> dict[str, Any]:
    name, vocabulary = route.name or literal.predicate, policy.vocabulary
    told = route.told(call, route.parts(literal.arguments))
    query = Query((literal.model_copy(update={"predicate": name}),), None, told)
    started, state, error, detail = time.perf_counter(), WorldState(), None, None
    try:
        state = WorldState.model_validate(route.provider.fetch(query))
    except ProviderError as failure:
        error, detail = str(failure), failure.detail or failure.__cause__
    except Exception as failure:
        error, detail = f"it raised {type(failure).__name__}", failure
    world = World(vocabulary, policy.rules, [], datetime.now(UTC), user=call["user"])
    asked = vocabulary.plainly.atom(literal.predicate, literal.arguments)

    def flaw(claim: Claim) -> str | None:
        if vocabulary.plainly.atom(vocabulary.predicate(claim.predicate), claim.arguments) != asked:
            return "was not asked for"
        if claim.status != "verified":
            return f"is only {claim.status}"
        return world.flaw(literal.predicate, stamped(claim, world.now))

    return {
        "asked": spell_literal(name, map(spell, literal.arguments), True),
        "milliseconds": round(1000 * (time.perf_counter() - started)),
        "error": error,
        "detail": str(detail) if detail else None,
        "claims": [
            {**{key: getattr(each, key) for key in Claim.model_fields}, "flaw": flaw(each)}
            for each in state.all_claims()
        ],
    }


def _lines(answer: dict[str, Any]) -> Iterator[str]:
    if answer["error"]:
        yield f"{answer['asked']} can't be fetched: {answer['error']}"
        yield from (f"  {line.strip()}" for line in (answer["detail"] or "").splitlines())
    elif not answer["claims"]:
        yield f"{answer['asked']} is unknown: the route says nothing of it"
    for claim in answer["claims"]:
        literal = spell_literal(claim["predicate"], map(spell, claim["arguments"]), True)
        verdict = "is verified" if claim["polarity"] == "+" else "is denied"
        verdict = f"doesn't count: it {claim['flaw']}" if claim["flaw"] else verdict
        source = f"from {claim['source']}, " if claim["source"] else ""
        yield f"{literal} {verdict}  ({source}{answer['milliseconds']} ms)"
        if claim["value"] is not None:
            yield from json_lines(claim["value"])
