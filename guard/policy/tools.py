"""Checks a policy's names of tools and arguments against the tools themselves."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, NamedTuple, TypeAlias

from guard.common.errors import Problem, did_you_mean
from guard.conditions import nodes
from guard.constraints.schema import SchemaConstraint
from guard.constraints.text import TextConstraint, listing
from guard.globs import is_glob
from guard.globs.syntax import alternatives
from guard.policy.entry import BoundConstraint, Entry
from guard.policy.lint import matches, own_entries
from guard.policy.messages import quotes
from guard.policy.model import Policy
from guard.redaction.names import Patterns, bare, resembles, secret_names
from worldstate_providers.documents import Path

Tools: TypeAlias = Mapping[str, Any]
"""Each tool's JSON Schema for its arguments, by its name."""

MCP_METHODS = (
    "resources/read",
    "prompts/get",
    "completion/complete",
    "tasks/get",
    "tasks/result",
    "sampling/createMessage",
)
"""A policy names these as it does tools, though no server lists them."""

_MAY_ADD_NAMES = ("$ref", "allOf", "anyOf", "oneOf", "then", "else", "patternProperties")


class Report(NamedTuple):
    errors: list[Problem]
    warnings: list[Problem]
    unlisted: list[str]
    """The tools that no entry speaks of."""


class _Use(NamedTuple):
    """A place at which an entry names an argument, or a field inside one."""

    steps: tuple[str, ...]
    path: Path
    is_needed: bool = False
    """Whether every call without it is stopped."""


def check_tools(policy: Policy, tools: Tools) -> Report:
    spellings: dict[str, list[str]] = {}
    for name in tools:
        spellings.setdefault(policy.tool_aliases.get(name, name), []).append(name)
    by_canonical_name = {name: tools[spelled[0]] for name, spelled in spellings.items()}
    errors: list[Problem] = []
    warnings: list[Problem] = []
    named: set[str] = set()
    for _, entry in own_entries(policy):
        found = []
        for glob in alternatives(entry.name) if entry.name else ():
            candidates = spellings if is_glob(glob) else spellings.keys() & {glob}
            hits = [name for name in candidates if matches(glob, name)]
            found += [spelling for name in hits for spelling in spellings[name]]
            if not (hits or any(matches(glob, each) for each in MCP_METHODS)):
                near = did_you_mean(glob, tools)
                message = f"no listed tool {'matches' if is_glob(glob) else 'is named'} {glob!r}"
                problem = policy.source.problem((*entry.path, "name"), message, near)
                # To deny a tool that may be added later is prudent.
                (warnings if entry.action == "deny" and not near else errors).append(problem)
        errors += _check_history(policy, entry, by_canonical_name)
        named.update(found)
        # The default comes last, when all the tools that have an entry are known.
        found = found if entry.name else [name for name in tools if name not in named]
        if schemas := {name: tools[name] for name in found}:
            for problem, is_certain in (
                *_check_arguments(policy, entry, schemas),
                *_check_redact(policy, entry, schemas),
            ):
                (errors if is_certain else warnings).append(problem)
    unlisted = [name for name in tools if name not in named and "agents" in policy.source.data]
    return Report(sorted(set(errors)), sorted(set(warnings)), unlisted)


def check_tool(policy: Policy, agent_id: str, name: str, schema: Any) -> list[Problem]:
    """The errors that one tool shows by itself. What may be meant for another tool is none."""
    tool, errors = policy.tool_aliases.get(name, name), list[Problem]()
    # Under an alias there may be another tool, with other arguments.
    has_aliases = tool in policy.tool_aliases.values()
    tools = {name: schema} | ({"": None} if has_aliases else {})
    for agent, entry in own_entries(policy):
        if agent is None or agent.matches(agent_id):
            if not has_aliases:
                errors += _check_history(policy, entry, {tool: schema})
            if entry.name == tool:
                errors += (problem for problem, _ in _check_arguments(policy, entry, tools))
            if entry.name == tool and not has_aliases:
                errors += (each for each, leaks in _check_redact(policy, entry, tools) if leaks)
    return errors


def _check_arguments(policy: Policy, entry: Entry, tools: Tools) -> Iterator[tuple[Problem, bool]]:
    """Each problem, and whether it holds for all the entry's tools."""
    for use in _uses(policy, entry):
        misses = {name: miss for name in tools if (miss := _miss(tools[name], use.steps))}
        if misses and ((is_certain := len(misses) == len(tools)) or use.is_needed):
            depth = max(depth for depth, _ in misses.values())
            known = sorted({name for at, names in misses.values() if at == depth for name in names})
            hint = did_you_mean(use.steps[depth], known) or f"there is only: {listing(known)}"
            message = f"{_have(misses)} no argument {'.'.join(use.steps[: depth + 1])!r}"
            yield policy.source.problem(use.path, message, hint if known else ""), is_certain
    for bound in entry.constraints:
        if lacking := [name for name in tools if _finds_nothing(bound, tools[name])]:
            message = f"{_have(lacking)} no argument that the {bound.kind} constraint would find"
            path = (*entry.path, "constraints", bound.kind)
            problem = policy.source.problem(path, message, "name one with `argument:`", key=True)
            yield problem, len(lacking) == len(tools)


def _check_redact(policy: Policy, entry: Entry, tools: Tools) -> Iterator[tuple[Problem, bool]]:
    """A name that matches nothing is a precaution, unless it misses an argument only narrowly."""
    fields = {name for schema in tools.values() for name in _field_names(schema)}
    for name in entry.redact:
        if any(map((patterns := Patterns([name])).spells, fields)):
            continue
        others, last = secret_names(frozenset(entry.redact) - {name}), name.rpartition(".")[2]
        near = [each for each in fields if _is_near(each, last) and not others.may_be_secret(each)]
        if near or not any(map(patterns.may_be_in, tools.values())):
            hint = f"did you mean {min(near)!r}?" if near else did_you_mean(last, fields)
            message = f"{_have(tools)} no argument {name!r}"
            yield policy.source.problem((*entry.path, "redact"), message, hint), bool(near)


def _is_near(field: str, name: str) -> bool:
    """Stricter than a hint: `order_number` is no slip for `card_number`."""
    return resembles(field, name) or SequenceMatcher(None, bare(field), bare(name)).ratio() >= 0.8


def _field_names(schema: Any) -> Iterator[str]:
    """At any depth."""
    if isinstance(schema, dict):
        yield from fields if isinstance(fields := schema.get("properties"), dict) else ()
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _field_names(part)


def _check_history(policy: Policy, entry: Entry, tools: Tools) -> Iterator[Problem]:
    """A misspelt key matches no earlier call, so a limit built on it is never reached."""
    for condition in entry.conditions:
        for part in nodes.descendants(condition.node):
            if not isinstance(part, nodes.History):
                continue
            for name in part.names:
                if miss := _miss(tools.get(part.tool), (name,)):
                    message = f"{part.tool!r} has no argument {name!r}"
                    hint = did_you_mean(name, miss[1])
                    yield policy.source.problem((*condition.path, "when"), message, hint)


def _have(tools: Mapping[str, object] | list[str]) -> str:
    return f"{listing([repr(name) for name in tools])} {'has' if len(tools) == 1 else 'have'}"


def _properties(schema: Any) -> dict[str, Any] | None:
    """An object's fields, or None if the schema doesn't list them all."""
    if not isinstance(schema, dict) or any(key in schema for key in _MAY_ADD_NAMES):
        return None
    more = schema.get("additionalProperties")
    listed = schema.get("properties", {} if more is False else None)
    return listed if isinstance(listed, dict) and more in (None, False) else None


def _miss(schema: Any, steps: tuple[str, ...]) -> tuple[int, list[str]] | None:
    """The first step that the schema lacks, with the names that it has there."""
    for depth, step in enumerate(steps):
        if (properties := _properties(schema)) is None:
            return None
        if step not in properties:
            return depth, list(properties)
        schema = properties[step]
    return None


def _finds_nothing(bound: BoundConstraint, schema: Any) -> bool:
    constraint, properties = bound.constraint, _properties(schema)
    if not isinstance(constraint, TextConstraint) or constraint.argument or properties is None:
        return False
    # With an optional string left out, another may be the call's only one.
    texts = [name for name, field in properties.items() if _may_be_text(field)]
    required = schema.get("required")
    always = {name: "" for name in texts if isinstance(required, list) and name in required}
    return not any(constraint.reads(always | {name: ""}) for name in texts)


def _may_be_text(schema: Any) -> bool:
    return not isinstance(schema, dict) or "string" in str(schema.get("type", "string"))


def _uses(policy: Policy, entry: Entry) -> Iterator[_Use]:
    if entry.argument:
        yield _Use((entry.argument,), (*entry.path, "argument"), is_needed=entry.has_granting_globs)
    yield from (_Use((name,), (*entry.path, "approval_may_vary")) for name in entry.may_vary)
    for bound in entry.constraints:
        yield from _constraint_uses(bound, (*entry.path, "constraints", bound.kind))
    for condition in entry.conditions:
        yield from _expression_uses(condition.node, (*condition.path, "when"))
        for quoted in quotes(condition.message or ""):
            yield from _expression_uses(quoted, (*condition.path, "message"))
    for budget, amount in entry.spend.items():
        yield from _expression_uses(amount, (*entry.path, "spend", budget))
        for at, pot in enumerate(policy.budgets[budget].per):
            yield from _expression_uses(pot, ("budgets", budget, "per", at))
        if isinstance(limit := policy.budgets[budget].limit, nodes.Node):
            yield from _expression_uses(limit, ("budgets", budget, "limit"))


def _constraint_uses(bound: BoundConstraint, path: Path) -> Iterator[_Use]:
    named = getattr(bound.constraint, "argument", None) or ()
    for at, name in enumerate([named] if isinstance(named, str) else named):
        yield _Use((name,), (*path, "argument", at), is_needed=True)
    if isinstance(bound.constraint, SchemaConstraint):
        schema, within = bound.constraint.model_extra or {}, (named,) if named else ()
        for name in schema.get("properties", ()):
            yield _Use((*within, name), (*path, "properties", name))
        for at, name in enumerate(schema.get("required", ())):
            yield _Use((*within, name), (*path, "required", at), is_needed=True)


def _expression_uses(root: nodes.Node, path: Path) -> Iterator[_Use]:
    parts = list(nodes.descendants(root))
    # Under `or` or `if`, a read may be meant only for the tools that have the argument.
    is_plain = not any(isinstance(part, (nodes.Junction, nodes.Choice)) for part in parts)
    for part in parts:
        if steps := _steps(part):
            yield _Use(steps, path, is_needed=is_plain and isinstance(part, nodes.Access))


def _steps(node: nodes.Node) -> tuple[str, ...] | None:
    """The names that lead from `args` to what a node reads, or tests for."""
    match node:
        case nodes.CallPart("args"):
            return ()
        case nodes.Defined(_, body):
            return _steps(body)
        case (
            nodes.Access(target, nodes.Constant(str(name)))
            | nodes.Method("get", (target, nodes.Constant(str(name)), *_))
            | nodes.Operation("in" | "not in", nodes.Constant(str(name)), target)
        ):
            return None if (steps := _steps(target)) is None else (*steps, name)
    return None
