"""Keeps from guidance the constants that a secret is compared with.

A model that is told `args.pin == "4321"` needs no second guess. Only what it is told is masked:
a condition's subject enters the hash, and stays as it is written.
"""

import re
from collections.abc import Iterator
from typing import Any

from guard.common.wording import spell
from guard.conditions import nodes
from guard.constraints.schema import SchemaConstraint
from guard.engine.case import Case
from guard.engine.encode.table import Check
from guard.engine.redaction import reads_argument
from guard.redaction.names import SecretNames
from guard.redaction.withheld import MASK

_MASK = nodes.Variable(MASK)
_LOGIC = (nodes.Not, nodes.Junction, nodes.Choice)
_NAME = re.compile(r"[^:=]*")
# The keywords whose complaints quote a part of the schema.
_QUOTING = ("const", "enum", "not", "pattern")


def masked_condition(node: nodes.Node, case: Case) -> nodes.Node:
    """With the constants masked in each test that reads a secret, whether or not one was given."""
    if isinstance(node, _LOGIC):
        return nodes.rebuilt(node, lambda each: masked_condition(each, case))
    return _without_constants(node) if is_about_secret(node, case) else node


def masked_message(message: str, root: nodes.Node, case: Case) -> str:
    """An author's own words may repeat the constant."""
    texts = {
        value if isinstance(value, str) else spell(value)
        for test in _tests(root)
        if is_about_secret(test, case)
        for value in _compared(test)
    }
    for text in sorted(texts, key=len, reverse=True):
        message = re.sub(rf"(?<![\w\[]){re.escape(text)}(?!\w)", MASK, message)
    return message


def masked_keys(
    root: nodes.Node, case: Case, *, every: bool
) -> Iterator[tuple[tuple[str, str], str]]:
    """By tool and name, the history keys whose values the model isn't told, each as written.

    They may be secrets, or come from a claim, the store or a table of the policy's.
    """
    parts = list(nodes.descendants(root))
    loops = [each.items for each in parts if isinstance(each, nodes.Loop)]
    for lookup in (each for each in parts if isinstance(each, nodes.History)):
        is_secret = is_about_secret(lookup, case)
        for name, key in zip(lookup.names, lookup.keys, strict=True):
            sources = [key, *(loops if key.has(nodes.Variable) else ())]
            is_given = any(each.has(nodes.Claim, *nodes.REMEMBERING) for each in sources)
            if every or is_secret or is_given or any(map(_is_table, nodes.descendants(key))):
                shown = _without_constants(key) if is_secret else masked_condition(key, case)
                yield (lookup.tool, name), str(shown)


def is_calls_own(node: nodes.Node, loops: list[nodes.Node]) -> bool:
    """Whether it reads only the call, and constants that its condition's own text shows."""
    sources = [node, *(loops if node.has(nodes.Variable) else ())]
    return not any(
        isinstance(part, (nodes.Claim, *nodes.REMEMBERING))
        or (isinstance(part, nodes.Defined) and not part.has(nodes.CallPart))
        for each in sources
        for part in nodes.descendants(each)
    )


def is_secret_only_a_key(root: nodes.Node, case: Case) -> bool:
    """If not, whether a step is given could tell whether a guess at the secret was right."""
    reading = (each for each in _tests(root) if reads_argument(each, case.withheld))
    return all(each.has(nodes.History) for each in reading)


def _is_table(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Defined) and isinstance(node.body, nodes.Constant):
        return isinstance(node.body.value, (dict, list))
    return isinstance(node, nodes.Defined) and isinstance(node.body, nodes.Display)


def may_quote_secret(check: Check, rule: str, case: Case) -> bool:
    """Whether a constraint's complaint may say what a secret has to be."""
    assert case.call is not None
    constraint, names = check.bound.constraint, _names(case, case.call.tool)
    if not isinstance(constraint, SchemaConstraint):
        return False  # Where it read a secret, its message is already withheld.
    mentioned = (constraint.argument or "", *_keys(constraint.model_extra))
    return rule in _QUOTING and any(map(names.may_be_secret, filter(None, mentioned)))


def _keys(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema
        schema = list(schema.values())
    for item in schema if isinstance(schema, list) else ():
        yield from _keys(item)


def _names(case: Case, tool: str) -> SecretNames:
    assert case.call is not None
    return case.policy.plan(case.call.agent_id, tool).redact


def _tests(root: nodes.Node) -> Iterator[nodes.Node]:
    """The comparisons that a condition's logic joins, those behind `define` too."""
    seen, stack = {root}, [root]
    while stack:
        if isinstance(node := stack.pop(), (*_LOGIC, nodes.Defined)):
            stack += [each for each in node.children() if each not in seen]
            seen.update(node.children())
        else:
            yield node


def is_about_secret(test: nodes.Node, case: Case) -> bool:
    assert case.call is not None
    if _is_length_test(test):
        return False
    parts = list(nodes.descendants(test))
    lookups = [each for each in parts if isinstance(each, nodes.History)]
    words = {name for each in lookups for name in each.names}
    words |= {
        name
        for each in parts
        if isinstance(each, nodes.Constant) and isinstance(each.value, str)
        for name in (each.value, _NAME.findall(each.value)[0])
    }
    tools = {case.call.tool, *(each.tool for each in lookups)}
    is_named = any(_names(case, tool).may_be_secret(word) for tool in tools for word in words)
    return is_named or (bool(case.withheld) and reads_argument(test, case.withheld))


def _is_length_test(test: nodes.Node) -> bool:
    """`len(args.password) >= 12` is a rule that the model has to know, and gives nothing away."""
    match test:
        case nodes.Operation(
            left=nodes.Function(name="len", arguments=(nodes.Access(),)),
            right=nodes.Constant(value=int()),
        ):
            return True
    return False


def _values(node: nodes.Node) -> list[nodes.Node]:
    """A node's children, less those that name a field."""
    match node:
        case nodes.Access(target=target, key=nodes.Constant()):
            return [target]
        case nodes.Method(name="get", arguments=(target, nodes.Constant(), *rest)):
            return [target, *rest]
    return list(node.children())


def _is_telling(node: nodes.Node) -> bool:
    return (
        isinstance(node, nodes.Constant)
        and type(node.value) is not bool
        and (node.value not in (None, ""))
    )


def _compared(test: nodes.Node) -> Iterator[Any]:
    parts = (each for node in nodes.descendants(test) for each in _values(node))
    return (each.value for each in parts if isinstance(each, nodes.Constant) and _is_telling(each))


def _without_constants(node: nodes.Node) -> nodes.Node:
    if _is_telling(node):
        return _MASK
    if isinstance(node, nodes.Defined):  # It is shown by its name, which spells its arguments.
        name, bracket, _ = node.name.partition("(")
        return nodes.Variable(f"{name}({MASK})") if bracket else node
    if isinstance(node, nodes.Display) and node.items and node.is_fixed:
        return _MASK  # With the number of its items.
    values = _values(node)
    return nodes.rebuilt(node, lambda each: _without_constants(each) if each in values else each)
