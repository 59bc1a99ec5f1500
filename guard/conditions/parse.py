"""From a condition's text to its nodes. Python's parser reads it; nothing ever runs it."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from guard.common.errors import TextError
from guard.conditions import checks, defines, hints, kinds, nodes
from guard.conditions.addresses import is_recipient
from guard.conditions.functions import AS_WEEKDAY, FUNCTIONS, LATER_FUNCTIONS, METHODS, Signature
from guard.conditions.kinds import kind_of
from guard.conditions.nodes import Node
from guard.conditions.patterns import compile_pattern
from guard.conditions.scope import Scope
from guard.conditions.session_syntax import SESSION_NAMES, read_session_syntax
from guard.conditions.syntax import python_tree, quoted
from guard.conditions.values import Unusable
from worldstate_providers.accents import composed
from worldstate_providers.exact import Copier, DataError, read_decimal

MAX_NESTING = 64

CALL_PARTS = ("args", "agent", "tool", "user", "now")
_CONSTANTS = {"true": True, "false": False, "null": None}
RESERVED = frozenset({*CALL_PARTS, *_CONSTANTS, *SESSION_NAMES})
BUILT_IN = frozenset({*RESERVED, *FUNCTIONS, "all", "any", "leaks"}) - {AS_WEEKDAY}
NO_PARAMETERS = RESERVED - {*CALL_PARTS}

_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.BitOr: "|", ast.BitAnd: "&"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.In: "in", ast.NotIn: "not in", ast.Is: "==", ast.IsNot: "!="},
}
_KEYWORDS = {"enumerate": "start", "round": "ndigits", "sorted": "reverse"}
"""The names of these functions' second arguments."""


@dataclass(frozen=True)
class Names:
    """What the policy means by the names that are not built in."""

    defined: Callable[[str], "nodes.Defined | Template | None"]
    is_declared: Callable[[str], bool]
    """A declared predicate shadows the function of the same name."""
    predicate: Callable[[str, int], str]
    """Checks a predicate's name and arity, and gives its canonical name."""
    tool: Callable[[str], str] = str
    """Checks the name of a tool whose history is read, and gives its canonical name."""
    label: Callable[[str], None] = lambda _: None
    """Checks that some tool gives this label."""
    depths: dict[Node, int] | None = None
    """Shared between conditions, so that a large `define` is measured once."""
    uses: defines.Uses = field(default_factory=defines.Uses)
    is_template: Callable[[str], bool] = lambda _: False
    edition: int = 2
    is_open: bool = False
    """Whether a claim needs no declaration."""
    has_secrets: bool = False
    """Without `returns.secret`, `leaks` is a name like any other."""
    read_commands: Callable[..., Any] | None = None


class Template(NamedTuple):
    """A `define` with parameters. Its text is read again at each use, in its own words."""

    parameters: tuple[str, ...]
    text: str
    """Empty if it has a mistake."""
    names: Names


def parse_condition(text: str, names: Names, *, is_test: bool | None = True) -> Node:
    """`is_test` says whether yes or no is wanted, and is None for a `define`."""
    return _Parser(text, names).parse(is_test)


def unread(name: str = "") -> Node:
    """Stands for a value of any kind, about which no mistake is to be reported."""
    calls = nodes.History(True, False, "", (), ())  # So that `since` and `by` take it too.
    return kinds.known_as(nodes.Defined(f"<{name}>", calls), kinds.ANYTHING)


def check_template(template: Template) -> None:
    """Reads it with nothing known of its arguments, so that a mistake is reported where it is."""
    scope = {name: unread(name) for name in template.parameters}
    _Parser(template.text, template.names, scope).parse(None)


def nesting(node: Node, known: dict[Node, int]) -> int:
    """How deep a tree is, through `define`."""
    if node not in known:
        known[node] = 1 + max((nesting(child, known) for child in node.children()), default=0)
    return known[node]


class _Parser:
    def __init__(
        self, text: str, names: Names, arguments: dict[str, Node] | None = None, depth: int = 0
    ) -> None:
        """`arguments` are those of the `define` whose text this is."""
        self._text, self._names = composed(text).strip(), names
        self._lines: list[bytes] = []
        self._arguments = arguments
        self._scope = Scope(self._text, (arguments or {}).values())
        self._is_test: dict[ast.expr, bool | None] = {}
        self._has_fields: set[ast.expr] = set()
        self._depth = depth

    def parse(self, is_test: bool | None) -> Node:
        tree = python_tree(self._text)
        self._lines = f"[{self._text}".encode().splitlines()
        self._is_test[tree] = is_test
        try:
            node = self._node(tree)
        except RecursionError:
            raise TextError("the condition is nested too deeply, through `define`") from None
        if nesting(node, {} if self._names.depths is None else self._names.depths) > MAX_NESTING:
            raise TextError(f"the condition is nested deeper than {MAX_NESTING} levels")
        return node

    def _node(self, tree: ast.expr) -> Node:
        self._depth += 1
        try:
            if self._depth > MAX_NESTING:
                raise TextError(f"the condition is nested deeper than {MAX_NESTING} levels")
            if self._arguments is not None:
                self._names.uses.spend(1)
            node = self._translate(tree)
            if self._is_test.get(tree):
                checks.check_test(node)
            return node
        except (DataError, Unusable) as error:
            raise TextError(str(error), offset=self._offset(tree)) from None
        except TextError as error:
            error.offset = error.offset or self._offset(tree)
            raise
        finally:
            self._depth -= 1

    def _all(self, trees: list[ast.expr]) -> tuple[Node, ...]:
        return tuple(map(self._node, trees))

    def _tests(self, trees: list[ast.expr]) -> tuple[Node, ...]:
        self._is_test |= dict.fromkeys(trees, True)
        return self._all(trees)

    def _checked(self, node: Node) -> Node:
        return checks.checked(node) if self._names.edition > 1 else node

    def _field(self, target: Node, name: str, *, may_lack: bool = False) -> None:
        if self._names.edition > 1:
            checks.check_field(target, name, may_lack=may_lack)

    def _translate(self, tree: ast.expr) -> Node:
        if node := read_session_syntax(tree, self._node, self._names.tool, self._names.label):
            return node
        match tree:
            case ast.Constant(value=float()):
                return nodes.Constant(read_decimal(self._source(tree).replace("_", "")))
            case ast.Constant(value=str() | int() | None):
                return nodes.Constant(Copier().copy(tree.value))
            case ast.Name():
                return self._name(tree)
            case ast.Attribute():
                # Python normalises names, but a key is matched as it was written.
                written = self._source(tree, last_line=True).rpartition(".")[2].strip()
                self._has_fields.add(tree.value)
                self._field(target := self._node(tree.value), written)
                return nodes.Access(target, nodes.Constant(written))
            case ast.Subscript():
                target, key = self._all([tree.value, tree.slice])
                if isinstance(tree.slice, ast.Constant) and isinstance(tree.slice.value, str):
                    self._field(target, tree.slice.value)
                return self._checked(nodes.Access(target, key))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(name, tree.args, tree)
            case ast.Call(func=ast.Name(id=name), args=[first], keywords=[second]) if (
                second.arg and second.arg == _KEYWORDS.get(name) and self._is_function(name)
            ):
                return self._function(name, self._all([first, second.value]))
            case ast.Call(
                func=ast.Name(id="zip"), keywords=[ast.keyword("strict", ast.Constant(True))]
            ) if self._is_function("zip"):
                return self._function("zip", self._all(tree.args))
            case ast.Call(func=ast.Attribute(value=receiver, attr=name), keywords=[]):
                return self._method(self._node(receiver), name, tree.args)
            case ast.UnaryOp(op=ast.Not()):
                return nodes.Not(*self._tests([tree.operand]))
            case ast.UnaryOp(op=ast.USub()):
                return nodes.Minus(self._node(tree.operand))
            case ast.BoolOp():
                return self._junction(tree)
            case ast.IfExp():
                self._is_test |= dict.fromkeys([tree.body, tree.orelse], self._is_test.get(tree))
                self._is_test[tree.test] = True
                test, then, otherwise = self._all([tree.test, tree.body, tree.orelse])
                return nodes.Choice(test, then, otherwise)
            case ast.BinOp() if type(tree.op) in _OPERATORS:
                left, right = self._all([tree.left, tree.right])
                return self._checked(nodes.Operation(_OPERATORS[type(tree.op)], left, right))
            case ast.Compare():
                return self._comparison(tree)
            case ast.List() | ast.Tuple() | ast.Set():
                kind = "set" if isinstance(tree, ast.Set) else "list"
                return nodes.Display(kind, self._all(tree.elts))
            case ast.Dict() if None not in tree.keys:
                return nodes.Display("dict", tuple(map(self._pair, tree.keys, tree.values)))
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(tree)
        message = f"{quoted(self._source(tree))} is not in the condition language"
        raise TextError(message, hints.for_syntax(tree))

    def _junction(self, tree: ast.BoolOp) -> Node:
        node = nodes.Junction(isinstance(tree.op, ast.And), self._tests(tree.values))
        first, *others = node.operands
        # In a `define`, `cc or []` gives a value whatever is passed for `cc`.
        if first in (self._arguments or {}).values() and not node.has_fallback:
            named = replace(node, operands=(nodes.Defined(f"({first})", first), *others))
            return named if named.has_fallback and defines.is_closed(first) else node
        return node

    def _name(self, tree: ast.Name) -> Node:
        if (name := tree.id) in self._scope.variables:
            return self._scope.variables[name]()
        if self._arguments and name in self._arguments:
            self._names.uses.spend(defines.weight(self._arguments[name]))
            return self._arguments[name]
        if name in _CONSTANTS:
            return nodes.Constant(_CONSTANTS[name])
        if name in CALL_PARTS:
            return nodes.CallPart(name)
        if isinstance(found := self._names.defined(name), nodes.Defined):
            return found
        is_claim = name in LATER_FUNCTIONS and not found
        return self._claim(name, ()) if is_claim else self._call(name, [], tree)

    def _is_function(self, name: str) -> bool:
        if name not in BUILT_IN or name in RESERVED or self._names.is_declared(name):
            return False
        if name == "leaks":
            return self._names.has_secrets
        return self._names.edition > 1 or name not in LATER_FUNCTIONS

    def _call(self, name: str, trees: list[ast.expr], tree: ast.expr) -> Node:
        # A value that is named like a function doesn't hide it, even in its own definition.
        is_function = self._is_function(name)
        found = (
            None if is_function and not self._names.is_template(name) else self._names.defined(name)
        )
        if isinstance(found, Template):
            return self._use(name, found, trees, self._is_test.get(tree, False))
        if not is_function:
            if name in self._scope.variables or found:
                raise TextError(f"{name!r} is a value and takes no arguments")
            return self._claim(name, self._all(trees))
        if name in ("all", "any") and trees:
            self._is_test |= dict.fromkeys(_items(trees[0]), True)
        arguments = self._all(trees)
        if name == "set" and not arguments:
            return nodes.Function(name, (nodes.Display("list", ()),))
        if name in LATER_FUNCTIONS and self._is_undeclared_claim(name, arguments, tree):
            return self._claim(name, arguments)
        return self._function(name, arguments)

    def _is_undeclared_claim(self, name: str, arguments: tuple[Node, ...], tree: ast.expr) -> bool:
        """Whether it is written as a claim would be, and as the function of its name would not."""
        may_be_keys = all(kind_of(each) in (kinds.UNTOLD, *kinds.SCALARS) for each in arguments)
        if not (self._names.is_open and may_be_keys):
            return False
        signature, is_test = FUNCTIONS[name], self._is_test.get(tree, False)
        misfits = not signature.fewest <= len(arguments) <= signature.most
        has_fields = tree in self._has_fields and name not in ("json", "local")
        is_unlisted = checks.lacks_list(name, arguments) is not None
        return bool(is_test or has_fields or is_unlisted or (misfits and is_test is None))

    def _function(self, name: str, arguments: tuple[Node, ...]) -> Node:
        hint = "declare it under `claims` if it is a claim" * (name in LATER_FUNCTIONS)
        _check_count(name, FUNCTIONS.get(name, Signature(all)), len(arguments), hint)
        if name == "leaks":
            return nodes.Leaks(*arguments)
        if name == "commands":
            return nodes.Commands(name, arguments, None, self._names.read_commands)
        if name == "domain" and self._names.edition > 1:
            looped = self._names.uses.looped if arguments[0].has(nodes.Variable) else []
            if any(map(is_recipient, (*arguments, *looped))):
                return self._checked(nodes.MailDomain(name, arguments))
        if name in ("all", "any"):
            return _quantifier(name == "all", arguments[0])
        if name in ("like", "matches", "capture"):
            pattern = checks.written_out(arguments[1]) if name == "capture" else arguments[1]
            if isinstance(pattern, nodes.Constant):
                compile_pattern(name, pattern.value)
                if "\b" in pattern.value:
                    raise TextError(r'"\b" is a backspace', r'for a word boundary, write r"\b"')
        return self._checked(nodes.Function(name, arguments))

    def _method(self, receiver: Node, name: str, trees: list[ast.expr]) -> Node:
        if name not in METHODS:
            hint = hints.for_method(name, kind_of(receiver))
            if name in kinds.LOCAL.parts:
                self._field(receiver, name)
                hint = f"write .{name}, without brackets"
            raise TextError(f"unknown method {name!r}", hint)
        _check_count(name, METHODS[name], len(trees))
        if name == "get" and isinstance(key := trees[0], ast.Constant):
            self._field(receiver, str(key.value), may_lack=True)
        return self._checked(nodes.Method(name, (receiver, *self._all(trees))))

    def _use(
        self, name: str, template: Template, trees: list[ast.expr], is_test: bool | None
    ) -> Node:
        """A `define`'s text with the arguments in the places of its parameters."""
        count, uses = len(template.parameters), self._names.uses
        _check_count(name, Signature(all, count, count), len(trees))
        arguments = self._all(trees)
        if not template.text:
            return unread()
        uses.spend(sum(map(defines.weight, arguments)))
        spelling = f"{name}({', '.join(map(str, arguments))})"
        is_closed = all(map(defines.is_closed, arguments))
        if is_closed and spelling in uses.shared:
            return uses.shared[spelling]
        names = replace(template.names, uses=uses, depths=self._names.depths)
        scope = dict(zip(template.parameters, arguments, strict=True))
        uses.spend(len(template.text) // 16)
        try:
            parser = _Parser(template.text, names, scope, self._depth)
            body = parser.parse(None if is_closed else is_test or None)
        except TextError as error:
            raise TextError(error.message, error.hint or f"see `{name}` under `define`") from None
        return (
            uses.shared.setdefault(spelling, nodes.Defined(spelling, body)) if is_closed else body
        )

    def _claim(self, name: str, arguments: tuple[Node, ...]) -> Node:
        if name in RESERVED:
            raise TextError(f"{name!r} is a value and takes no arguments")
        is_duration = name in hints.FOR_DURATIONS and [*map(kind_of, arguments)] == [kinds.NUMBER]
        if is_duration and self._names.edition > 1 and not self._names.is_declared(name):
            raise TextError(f"there is no function {name}()", hints.FOR_DURATIONS[name])
        return nodes.Claim(self._names.predicate(name, len(arguments)), arguments)

    def _comparison(self, tree: ast.Compare) -> Node:
        links = []
        # A chain's middle is written out twice, so chains within chains would double and redouble.
        for inner in (each for middle in tree.comparators[:-1] for each in ast.walk(middle)):
            if isinstance(inner, ast.Compare) and len(inner.ops) > 1:
                raise TextError("a chain of comparisons holds another", "join them with `and`")
        last = tree.comparators[-1]
        is_text = isinstance(last, ast.Constant) and isinstance(last.value, str)
        in_brackets = (last.end_lineno, last.end_col_offset) != (
            tree.end_lineno,
            tree.end_col_offset,
        )
        if is_text and in_brackets and isinstance(tree.ops[-1], (ast.In, ast.NotIn)):
            raise TextError('("a") is text, not a list', 'write ["a"]')
        operands = self._all([tree.left, *tree.comparators])
        for operator, (left, right) in zip(tree.ops, pairwise(operands), strict=True):
            is_word = isinstance(right, nodes.Constant) and type(right.value) in (bool, type(None))
            if isinstance(operator, (ast.Is, ast.IsNot)) and not is_word:
                raise TextError("`is` goes with null, true and false only", "compare with ==")
            links.append(self._checked(nodes.Operation(_OPERATORS[type(operator)], left, right)))
        return links[0] if len(links) == 1 else nodes.Junction(True, tuple(links))

    def _pair(self, key: Any, value: ast.expr) -> Node:
        return nodes.Pair(self._node(key), self._node(value))

    def _comprehension(
        self, tree: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
    ) -> Node:
        outer, loops = dict(self._scope.variables), []
        if len(tree.generators) > 8:
            raise TextError("a comprehension has at most 8 loops")
        for loop in tree.generators:
            items = self._node(loop.iter)
            names = tuple(e.id for e in ast.walk(loop.target) if isinstance(e, ast.Name))
            if loop.is_async or not names or RESERVED.intersection(names):
                raise TextError(f"{self._source(loop.target)!r} can't name a loop's items")
            names = self._scope.bind(loop.target, kind_of(items).item)
            self._names.uses.looped.append(items)
            loops.append(nodes.Loop(names, items, self._tests(loop.ifs)))
        if isinstance(tree, ast.DictComp):
            kind, element = "dict", self._pair(tree.key, tree.value)
        else:
            kind, element = "set" if isinstance(tree, ast.SetComp) else "list", self._node(tree.elt)
        self._scope.variables = outer
        del self._names.uses.looped[-len(loops) :]
        return nodes.Comprehension(kind, element, tuple(loops))

    def _source(self, tree: ast.expr, *, last_line: bool = False) -> str:
        """The text of a node's first or last line."""
        first, last = tree.lineno, tree.end_lineno or tree.lineno
        start = tree.col_offset if first == last or not last_line else 0
        end = tree.end_col_offset if first == last or last_line else None
        return self._lines[(last if last_line else first) - 1][start:end].decode()

    def _offset(self, tree: ast.expr) -> int:
        return len(self._lines[0][1 : tree.col_offset].decode()) if tree.lineno == 1 else 0


def _items(tree: ast.expr) -> list[ast.expr]:
    """The expressions that give a list's items, where it is written out."""
    return [tree.elt] if hasattr(tree, "elt") else getattr(tree, "elts", [])


def _check_count(name: str, signature: Signature, count: int, hint: str = "") -> None:
    if not signature.fewest <= count <= signature.most:
        wanted = signature.fewest if count < signature.fewest else signature.most
        raise TextError(f"{name} takes {wanted} argument{'s' * (wanted != 1)}, not {count}", hint)


def _quantifier(needs_all: bool, over: Node) -> Node:
    if isinstance(over, nodes.Comprehension) and over.kind != "dict":
        return nodes.Quantifier(needs_all, over.element, over.loops, _reads_claims(over.element))
    if isinstance(over, nodes.Display) and over.kind != "dict" and len(over.items) > 1:
        return nodes.Junction(needs_all, over.items)
    return nodes.Quantifier(needs_all, nodes.Variable("_"), (nodes.Loop(("_",), over, ()),), False)


def _reads_claims(root: Node) -> bool:
    seen, stack = {root}, [root]
    while stack:
        node = stack.pop()
        if isinstance(node, (nodes.Claim, nodes.Provenance)) or getattr(
            node, "reads_claims", False
        ):
            return True
        if isinstance(node, (nodes.Not, nodes.Junction, nodes.Choice, nodes.Defined)):
            stack += set(node.children()) - seen
            seen.update(node.children())
    return False
