"""What can be told of a value's type when the policy loads."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from guard.conditions import nodes
from guard.conditions.nodes import Node


@dataclass(frozen=True, eq=False)
class Kind:
    """Compared by identity: one may share its parts, and be exponentially large written out."""

    name: str
    """As a message says it. It is empty if nothing is known."""
    parts: "Mapping[str | int | None, Kind]" = field(default_factory=dict)
    """An object's fields, the items of a list by their places, or under None all of its items."""

    @property
    def item(self) -> "Kind":
        return self.parts.get(None, UNTOLD)


UNTOLD, TEXT, NUMBER, TRUTH = Kind(""), Kind("text"), Kind("a number"), Kind("true or false")
TIME, DURATION, WEEKDAY, DATE = map(Kind, ("a time", "a duration", "a weekday", "a date"))
DIGEST = Kind("a digest")
ANYTHING = Kind("anything")
"""Unlike `UNTOLD`, which is mostly data, it may also be a set."""
LIST, SET, TABLE = "a list", "a set", "a table"
LOCAL = Kind("a local time", {"hour": NUMBER, "minute": NUMBER, "weekday": WEEKDAY, "date": DATE})
CALL = Kind(
    "an earlier call",
    {
        **dict.fromkeys(("id", "agent", "user", "session"), TEXT),
        **{"args": UNTOLD, "result": UNTOLD, "time": TIME, "age": DURATION},
    },
)
SCALARS = (TEXT, WEEKDAY, DATE, DIGEST, NUMBER, TRUTH)


COMMAND = Kind(
    "a command",
    {
        **dict.fromkeys(("program", "subcommand", "name", "text"), TEXT),
        **dict.fromkeys(("words", "effects", "variables"), Kind(LIST, {None: TEXT})),
        **dict.fromkeys(("folders", "reads", "writes", "lists", "runs"), Kind(LIST, {None: TEXT})),
    },
)


def list_of(item: Kind, name: str = LIST) -> Kind:
    return Kind(name, {None: item})


_RESULTS = {
    **dict.fromkeys(("len", "count", "round"), NUMBER),
    **dict.fromkeys(("like", "matches", "startswith", "endswith"), TRUTH),
    **dict.fromkeys(("domain", "capture", "lower", "upper", "strip"), TEXT),
    **dict.fromkeys(("minutes", "hours", "days"), DURATION),
    **dict.fromkeys(("links", "split", "keys"), list_of(TEXT)),
    **dict.fromkeys(("values", "items"), list_of(UNTOLD)),
    **{"time": TIME, "local": LOCAL, "sha256": DIGEST},
    **{"commands": list_of(COMMAND), "full_path": TEXT},
}


def kind_of(node: Node) -> Kind:
    """A loop's variable has the kind that it was given with `known_as`."""
    if (kind := node.compiled.get("kind")) is None:
        kind = node.compiled["kind"] = _kind(node)
    return kind


def known_as(node: Node, kind: Kind) -> Node:
    node.compiled["kind"] = kind
    return node


def _kind(node: Node) -> Kind:
    match node:
        case nodes.Constant(value=value):
            return {str: TEXT, bool: TRUTH, type(None): UNTOLD}.get(type(value), NUMBER)
        case nodes.CallPart(name=name):
            return {"now": TIME, "args": UNTOLD}.get(name, TEXT)
        case nodes.SessionField():
            return TEXT
        case nodes.History():
            return CALL if node.is_last else list_of(CALL)
        case nodes.Defined():
            return kind_of(node.body)
        case nodes.Junction(has_fallback=True):
            return UNTOLD
        case (
            nodes.Not() | nodes.Junction() | nodes.Quantifier() | nodes.Provenance() | nodes.Leaks()
        ):
            return TRUTH
        case nodes.Operation():
            return TRUTH if node.is_test else _calculated(node)
        case nodes.Choice():
            return _common(node.then, node.otherwise)
        case nodes.Access(target=target, key=key) | nodes.Method("get", (target, key)):
            whole = kind_of(target)
            return whole.parts.get(key.value if type(key) is nodes.Constant else None, whole.item)
        case nodes.Display(kind="dict"):
            pairs = [each.children() for each in node.items]
            fields = {k.value: kind_of(v) for k, v in pairs if isinstance(k, nodes.Constant)}
            return Kind(TABLE, fields if len(fields) == len(pairs) else {})
        case nodes.Comprehension(kind="dict"):
            return Kind(TABLE)
        case nodes.Display() | nodes.Comprehension():
            items = node.items if isinstance(node, nodes.Display) else (node.element,)
            return list_of(_common(*items), SET if node.kind == "set" else LIST)
        case nodes.Function() | nodes.Method():
            return _RESULTS.get(node.name) or _result(node.name, node.arguments)
    return UNTOLD


def _result(name: str, arguments: tuple[Node, ...]) -> Kind:
    first = kind_of(arguments[0])
    match name:
        case "exact":
            return first
        case "min" | "max":  # Texts that are numbers give a number.
            found = _common(*arguments) if arguments[1:] else first.item
            return UNTOLD if found is TEXT else found
        case "distinct" | "sorted" | "set":
            return list_of(first.item, SET if name == "set" else LIST)
        case "enumerate":
            return list_of(Kind(LIST, {0: NUMBER, 1: first.item}))
        case "zip":
            return list_of(Kind(LIST, {at: kind_of(e).item for at, e in enumerate(arguments)}))
    return UNTOLD


def _calculated(node: nodes.Operation) -> Kind:
    left, right = kind_of(node.left), kind_of(node.right)
    if node.operator in "|&" or SET in (left.name, right.name):
        return list_of(left.item if left.item == right.item else UNTOLD, SET)
    if node.operator in "+-" and TIME in (left, right) and DURATION in (left, right):
        return TIME
    if left == right == TIME:
        return DURATION
    is_kept = left is NUMBER or (node.operator in "+-" and left.name in (LIST, DURATION.name))
    return _common(node.left, node.right) if is_kept else UNTOLD


def _common(*parts: Node) -> Kind:
    first, *others = [*map(kind_of, parts)] or [UNTOLD]
    is_common = all(each is first or each.item is first.item is CALL for each in others)
    return first if is_common else UNTOLD
