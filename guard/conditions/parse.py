"""From a condition's text to its nodes. Python's parser reads it; nothing ever runs it."""

import ast
import keyword
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from guard.common.errors import TextError, did_you_mean
from guard.common.forking import new_lock
from guard.conditions import nodes
from guard.conditions.functions import FUNCTIONS, METHODS, Signature
from guard.conditions.nodes import Node
from guard.conditions.patterns import compile_pattern
from guard.conditions.session_syntax import SESSION_NAMES, read_session_syntax
from guard.conditions.values import Unusable
from worldstate_providers.accents import composed
from worldstate_providers.exact import Copier, DataError, read_decimal

MAX_NESTING = 64
MAX_LENGTH = 1_000_000

CALL_PARTS = ("args", "agent", "tool", "user", "now")
_CONSTANTS = {"true": True, "false": False, "null": None}
RESERVED = frozenset({*CALL_PARTS, *_CONSTANTS, *SESSION_NAMES})
BUILT_IN = frozenset({*RESERVED, *FUNCTIONS, "all", "any"})

_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.In: "in", ast.NotIn: "not in", ast.Is: "==", ast.IsNot: "!="},
}
_PARSING = new_lock()
_STRING_OR_COMMENT = re.compile(
    r"""(?:('''|\"\"\"|['"])(?:\\.|(?!\1)[^\\])*+\1(?P<joined>\s*[rRuU]?['"])?)|#""", re.S
)


@dataclass(frozen=True)
class Names:
    """What the policy means by the names that are not built in."""

    defined: Callable[[str], nodes.Defined | None]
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


def parse_condition(text: str, names: Names) -> Node:
    return _Parser(composed(text), names).parse()


def nesting(node: Node, known: dict[Node, int]) -> int:
    """How deep a tree is, through `define`."""
    if node not in known:
        known[node] = 1 + max((nesting(child, known) for child in node.children()), default=0)
    return known[node]


def _python_tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise TextError(f"the condition is longer than {MAX_LENGTH} characters")
    # The brackets let a condition span lines. As a list, one that closes them itself is noticed.
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):  # `"\d"` is fine in a pattern
            tree = ast.parse(f"[{text}\n]", mode="eval").body
    except SyntaxError as error:
        offset = max((error.offset or 0) - 2, 0) if error.lineno == 1 else 0
        if "too many nested" in error.msg:
            raise TextError("the condition is nested too deeply", offset=offset) from None
        raise TextError(f"can't read {_quoted(text)}", _syntax_hint(text), offset) from None
    except (ValueError, RecursionError, MemoryError):
        raise TextError(f"can't read {_quoted(text)}") from None
    if not isinstance(tree, ast.List) or len(tree.elts) != 1:
        raise TextError(f"expected one condition, not {_quoted(text)}", "join several with `and`")
    for found in _STRING_OR_COMMENT.finditer(text):
        # YAML folds lines into one, so a comment would swallow the rest of the condition.
        if found[0] == "#":
            hint = "put it on a line above the condition"
            raise TextError("a condition can't hold a # comment", hint, found.start())
        if found["joined"]:
            hint = "is a comma missing? Join text with +"
            raise TextError("two strings stand side by side", hint, found.start())
    return tree.elts[0]


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "…")


def _syntax_hint(text: str) -> str:
    if text.count('"') % 2 or text.count("'") % 2 or text.endswith(("==", "!=")):
        return "the text stops short; YAML cuts it at ' #', so put the whole condition in quotes"
    if sum(map(text.count, "([{")) != sum(map(text.count, ")]}")):
        return "a bracket is unmatched; in a YAML list written [a, b], quote text that has a comma"
    for name in re.findall(r"\.(\w+)", text):
        if keyword.iskeyword(name):
            return f'{name!r} is a keyword: write ["{name}"] instead of .{name}'
    if re.search(r"&&|\|\||!(?!=)|\b(?:AND|OR|NOT)\b", text):
        return "write `and`, `or` and `not`"
    if re.search(r"(?<![=!<>])=(?!=)", text):
        return "compare with =="
    return "use straight quotes" if re.search("[“”‘’]", text) else ""


class _Parser:
    def __init__(self, text: str, names: Names) -> None:
        self._text, self._names = text.strip(), names
        self._lines: list[bytes] = []
        self._variables: list[str] = []
        self._depth = 0

    def parse(self) -> Node:
        try:
            tree = _python_tree(Copier(MAX_LENGTH * 8).copy(self._text))
        except DataError as error:
            raise TextError(str(error)) from None
        self._lines = f"[{self._text}".encode().splitlines()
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
            return self._translate(tree)
        except (DataError, Unusable) as error:
            raise TextError(str(error), offset=self._offset(tree)) from None
        except TextError as error:
            error.offset = error.offset or self._offset(tree)
            raise
        finally:
            self._depth -= 1

    def _all(self, trees: list[ast.expr]) -> tuple[Node, ...]:
        return tuple(map(self._node, trees))

    def _translate(self, tree: ast.expr) -> Node:
        if node := read_session_syntax(tree, self._node, self._names.tool, self._names.label):
            return node
        match tree:
            case ast.Constant(value=float()):
                return nodes.Constant(read_decimal(self._source(tree).replace("_", "")))
            case ast.Constant(value=str() | int() | None):
                return nodes.Constant(Copier().copy(tree.value))
            case ast.Name():
                return self._name(tree.id)
            case ast.Attribute():
                # Python normalises names, but a key is matched as it was written.
                written = self._source(tree, last_line=True).rpartition(".")[2].strip()
                return nodes.Access(self._node(tree.value), nodes.Constant(written))
            case ast.Subscript():
                return nodes.Access(self._node(tree.value), self._node(tree.slice))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(name, tree.args)
            case ast.Call(func=ast.Attribute(value=target, attr=name), keywords=[]):
                receiver = self._node(target)
                if name not in METHODS:
                    hint = did_you_mean(name, METHODS) or f"the methods are {', '.join(METHODS)}"
                    raise TextError(f"unknown method {name!r}", hint)
                _check_count(name, METHODS[name], len(tree.args))
                return nodes.Method(name, (receiver, *self._all(tree.args)))
            case ast.UnaryOp(op=ast.Not()):
                return nodes.Not(self._node(tree.operand))
            case ast.UnaryOp(op=ast.USub()):
                return nodes.Minus(self._node(tree.operand))
            case ast.BoolOp():
                return nodes.Junction(isinstance(tree.op, ast.And), self._all(tree.values))
            case ast.IfExp():
                test, then, otherwise = self._all([tree.test, tree.body, tree.orelse])
                return nodes.Choice(test, then, otherwise)
            case ast.BinOp() if type(tree.op) in _OPERATORS:
                left, right = self._all([tree.left, tree.right])
                return nodes.Operation(_OPERATORS[type(tree.op)], left, right)
            case ast.Compare():
                return self._comparison(tree)
            case ast.List() | ast.Tuple() | ast.Set():
                kind = "set" if isinstance(tree, ast.Set) else "list"
                return nodes.Display(kind, self._all(tree.elts))
            case ast.Dict() if None not in tree.keys:
                return nodes.Display("dict", tuple(map(self._pair, tree.keys, tree.values)))
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(tree)
        raise TextError(f"{_quoted(self._source(tree))} is not in the condition language")

    def _name(self, name: str) -> Node:
        if name in self._variables:
            return nodes.Variable(name)
        if name in _CONSTANTS:
            return nodes.Constant(_CONSTANTS[name])
        if name in CALL_PARTS:
            return nodes.CallPart(name)
        if name in BUILT_IN - RESERVED and not self._names.is_declared(name):
            return self._names.defined(name) or self._call(name, [])
        return self._names.defined(name) or self._claim(name, ())

    def _call(self, name: str, trees: list[ast.expr]) -> Node:
        is_function = name in BUILT_IN - RESERVED and not self._names.is_declared(name)
        if not is_function:
            if name in self._variables or self._names.defined(name):
                raise TextError(f"{name!r} is a value and takes no arguments")
            return self._claim(name, self._all(trees))
        _check_count(name, FUNCTIONS.get(name, Signature(all)), len(trees))
        arguments = self._all(trees)
        if name in ("all", "any"):
            return _quantifier(name == "all", arguments[0])
        if name in ("like", "matches") and isinstance(pattern := arguments[1], nodes.Constant):
            compile_pattern(name, pattern.value)
            if "\b" in pattern.value:
                raise TextError(r'"\b" is a backspace', r'for a word boundary, write r"\b"')
        return nodes.Function(name, arguments)

    def _claim(self, name: str, arguments: tuple[Node, ...]) -> Node:
        if name in RESERVED:
            raise TextError(f"{name!r} is a value and takes no arguments")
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
            links.append(nodes.Operation(_OPERATORS[type(operator)], left, right))
        return links[0] if len(links) == 1 else nodes.Junction(True, tuple(links))

    def _pair(self, key: Any, value: ast.expr) -> Node:
        return nodes.Pair(self._node(key), self._node(value))

    def _comprehension(
        self, tree: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
    ) -> Node:
        outer, loops = list(self._variables), []
        if len(tree.generators) > 8:
            raise TextError("a comprehension has at most 8 loops")
        for loop in tree.generators:
            items = self._node(loop.iter)
            targets = loop.target.elts if isinstance(loop.target, ast.Tuple) else [loop.target]
            names = tuple(target.id for target in targets if isinstance(target, ast.Name))
            if loop.is_async or not names or len(names) < len(targets) or {*names} & RESERVED:
                raise TextError(f"{self._source(loop.target)!r} can't name a loop's items")
            self._variables += names
            loops.append(nodes.Loop(names, items, self._all(loop.ifs)))
        if isinstance(tree, ast.DictComp):
            kind, element = "dict", self._pair(tree.key, tree.value)
        else:
            kind, element = "set" if isinstance(tree, ast.SetComp) else "list", self._node(tree.elt)
        self._variables = outer
        return nodes.Comprehension(kind, element, tuple(loops))

    def _source(self, tree: ast.expr, *, last_line: bool = False) -> str:
        """The text of a node's first or last line."""
        first, last = tree.lineno, tree.end_lineno or tree.lineno
        start = tree.col_offset if first == last or not last_line else 0
        end = tree.end_col_offset if first == last or last_line else None
        return self._lines[(last if last_line else first) - 1][start:end].decode()

    def _offset(self, tree: ast.expr) -> int:
        return len(self._lines[0][1 : tree.col_offset].decode()) if tree.lineno == 1 else 0


def _check_count(name: str, signature: Signature, count: int) -> None:
    if not signature.fewest <= count <= signature.most:
        wanted = signature.fewest if count < signature.fewest else signature.most
        raise TextError(f"{name} takes {wanted} argument{'s' * (wanted != 1)}, not {count}")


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
