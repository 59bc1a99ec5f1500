"""A condition's truth in Kleene's logic, and its canonical spelling."""

import ast
import json
import operator
import re
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from tests.oracle import reference_values as words
from tests.oracle.reference_claims import plain_text, texts_of, visible

# What a test's being true does to the call. None is either.
GRANTS, STOPS = 1, -1
INVALID, UNVERIFIED = "invalid_input", "precondition_not_verified"
CONSTANTS = {"true": True, "false": False, "null": None}
FUNCTIONS = ("all", "any", "len", "exact", "like", "matches")
SYMBOLS = {
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.In: "in", ast.NotIn: "not in", ast.Add: "+", ast.Mult: "*"},
    **{ast.Sub: "-", ast.BitAnd: "&", ast.BitOr: "|"},
}
OPERATORS = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"+": operator.add, "*": operator.mul},
}
PATTERNS = {
    **{"like": fnmatchcase, "startswith": str.startswith, "endswith": str.endswith},
    "matches": lambda text, pattern: bool(re.search(pattern, text)),
}


class Unknown(NamedTuple):
    """The codes of the findings that it gives. One that comes of a conflict has none."""

    codes: frozenset


def unknown(*codes):
    return Unknown(frozenset(codes))


def unknown_among(values):
    found = [value for value in values if isinstance(value, Unknown)]
    return unknown(*(code for each in found for code in each.codes)) if found else None


def kleene(needs_all, truths):
    if any(truth is (not needs_all) for truth in truths):
        return not needs_all
    return unknown_among(truths) or needs_all


def without_exact(tree):
    is_exact = isinstance(tree, ast.Call) and getattr(tree.func, "id", None) == "exact"
    return tree.args[0] if is_exact else tree


def has_exact(*trees):
    return any(without_exact(tree) is not tree for tree in trees)


@cache
def parse(text):
    return ast.parse(f"({text})", mode="eval").body


class Judge:
    def __init__(self, policy, call, knowledge):
        self.defined = {name: parse(str(text)) for name, text in policy.get("define", {}).items()}
        heads = {parse(key): tree for key, tree in self.defined.items() if "(" in key}
        self.functions = {head.func.id: (head.args, tree) for head, tree in heads.items()}
        self.call, self.knowledge = call, knowledge
        self.conflicts_read = []
        self.absence_counts = False
        """For logic that stands inside the value being worked out."""

    def truth(self, tree, bound, absence_counts, way):
        """No operand is skipped, so a conflict is read wherever it stands."""

        def of(part, way=way):
            return self.truth(part, bound, absence_counts, way)

        match tree:
            case ast.Name(id=name) if name in self.defined:
                return self.truth(self.defined[name], {}, absence_counts, way)
            case ast.Call(func=ast.Name(id=name)) if name in self.functions:
                return self.truth(*self._applied(tree, bound), absence_counts, way)
            case ast.BoolOp(op=word, values=parts):
                return kleene(isinstance(word, ast.And), [of(part) for part in parts])
            case ast.UnaryOp(op=ast.Not(), operand=part):
                truth = self.truth(part, bound, False, way and -way)
                return truth if isinstance(truth, Unknown) else not truth
            case ast.IfExp():
                test, then, otherwise = of(tree.test, None), of(tree.body), of(tree.orelse)
                return test if isinstance(test, Unknown) else then if test else otherwise
            case ast.Call(func=ast.Name(id="all" | "any" as word), args=[loop]):
                return self._quantifier(word == "all", loop, bound, absence_counts, way)
        already = len(self.conflicts_read)
        if self._is_claim(tree, bound):
            truth = self._claim(tree, bound, absence_counts, way)
        else:
            outer, self.absence_counts = self.absence_counts, absence_counts
            truth = as_truth(self.value(tree, bound, way))
            self.absence_counts = outer
        return unknown() if self.conflicts_read[already:] else truth

    def _applied(self, call, bound):
        """The body of a `define` with parameters, and all that it sees: its arguments' values."""
        names, body = self.functions[call.func.id]
        pairs = zip(names, call.args, strict=True)
        return body, {name.id: self.value(part, bound) for name, part in pairs}

    def _quantifier(self, needs_all, loop, bound, absence_counts, way):
        (each,) = loop.generators
        already = len(self.conflicts_read)
        items = self.value(each.iter, bound)
        if not isinstance(items, (list, dict, Unknown)):
            items = unknown(INVALID)
        rows = [items] if isinstance(items, Unknown) else []
        for item in [] if rows else items:
            row = bound | unpacked(each.target, item)
            passes = kleene(
                True, [self.truth(test, row, absence_counts, None) for test in each.ifs]
            )
            rows += [] if passes is False else [row if passes is True else passes]
        rows_are_disputed = bool(self.conflicts_read[already:])
        truths = [
            row if isinstance(row, Unknown) else self.truth(loop.elt, row, absence_counts, way)
            for row in rows
        ]
        # Over comparisons alone, a quantifier is one measurement, which any conflict spoils.
        is_measurement = not self._has_yes_no_claim(loop.elt, bound | unpacked(each.target, [0, 0]))
        if rows_are_disputed or (is_measurement and self.conflicts_read[already:]):
            return unknown()
        return kleene(needs_all, truths)

    def _has_yes_no_claim(self, tree, bound):
        if found := self.functions.get(getattr(getattr(tree, "func", None), "id", None)):
            return self._has_yes_no_claim(found[1], {name.id: None for name in found[0]})
        if isinstance(tree, (ast.BoolOp, ast.UnaryOp)):
            parts = tree.values if isinstance(tree, ast.BoolOp) else [tree.operand]
            return any(self._has_yes_no_claim(part, bound) for part in parts)
        return self._is_claim(tree, bound)

    def _is_claim(self, tree, bound):
        name = tree.func if isinstance(tree, ast.Call) else tree
        taken = (*CONSTANTS, *FUNCTIONS, *self.call, *self.defined, *bound)
        taken += (*self.functions, *words.FUNCTIONS)
        return isinstance(name, ast.Name) and name.id not in taken

    def _atom(self, tree, bound):
        name, parts = (tree.func.id, tree.args) if isinstance(tree, ast.Call) else (tree.id, [])
        arguments = [self.value(part, bound) for part in parts]
        if found := unknown_among(arguments):
            return found
        if any(each is None or isinstance(each, (list, dict)) for each in arguments):
            return unknown(INVALID)
        atom = self.knowledge.names.atom(name, arguments)
        self.conflicts_read += self.knowledge.conflicts_under(atom)
        return atom

    def _spelt(self, tree, bound):
        """By place, the texts that the call chose."""
        parts = enumerate(getattr(tree, "args", ()))
        chosen = {at: part for at, part in parts if not isinstance(part, ast.Constant)}
        return {at: texts_of([self.value(part, bound)])[0] for at, part in chosen.items()}

    def _claim(self, tree, bound, absence_counts, way, is_value=False):
        if isinstance(atom := self._atom(tree, bound), Unknown):
            return atom
        if not is_value and way != GRANTS and (atom, True) not in self.knowledge.holds:
            plainly = self.knowledge.plainly
            respelt = plainly.names.atom(atom[0], atom[1:])
            if (respelt, True) in plainly.holds:
                # With none, only a mixture of spellings derives it.
                others = [
                    other
                    for other, sign in self.knowledge.holds
                    if sign and plainly.names.atom(other[0], other[1:]) == respelt
                ]
                if way != STOPS or not others:
                    return unknown(UNVERIFIED)
                for other in others:
                    self.conflicts_read += self.knowledge.conflicts_under(other)
                return True
            absence_counts = absence_counts and plainly.is_absent(respelt)
        for sign in (True, False):
            if (atom, sign) in self.knowledge.holds:
                stops = way == (STOPS if sign else GRANTS)
                is_absent = absence_counts and not sign
                if stops or self.knowledge.holds_verbatim(atom, sign, self._spelt(tree, bound)):
                    return sign
                return (
                    False if is_absent and self.knowledge.is_absent(atom) else unknown(UNVERIFIED)
                )
        return False if absence_counts and self.knowledge.is_absent(atom) else unknown(UNVERIFIED)

    def value(self, tree, bound, way=None):
        try:
            return self._value(tree, bound, way)
        except words.Doubt:
            return unknown(INVALID)

    def _value(self, tree, bound, way):
        if self._is_claim(tree, bound):
            atom = self._atom(tree, bound)
            if not (values := self.knowledge.values.get(atom)):
                return self._claim(tree, bound, False, None, is_value=True)
            is_verbatim = self.knowledge.holds_verbatim(atom, "value", self._spelt(tree, bound))
            return values[0] if is_verbatim else unknown(UNVERIFIED)
        match tree:
            case ast.Constant():
                return tree.value
            case ast.Name(id=name) if name in self.defined:
                return self.value(self.defined[name], {})
            case ast.Name(id="user") if self.call["user"] is None and "user" not in bound:
                return unknown(INVALID)
            case ast.Name(id=name):
                return {**CONSTANTS, **self.call, **bound}[name]
            case ast.Call(func=ast.Name(id=name)) if name in self.functions:
                return self.value(*self._applied(tree, bound), way)
            case ast.Call(func=ast.Name(id="count"), args=[ast.GeneratorExp() as loop]):
                if not isinstance(items := self.value(loop.generators[0].iter, bound), Unknown):
                    rows = (
                        unpacked(loop.generators[0].target, e)
                        for e in words.of_type(list | dict, items)
                    )
                    items = [self.truth(loop.elt, bound | row, False, None) for row in rows]
                return unknown_among([items]) or unknown_among(items) or sum(items)
            case ast.Call(func=ast.Name(id=name), args=[first, *rest]) if name in words.FUNCTIONS:
                values = [self.value(first, bound, way if name in words.GROWING else None)]
                values += [self.value(each, bound) for each in rest]
                return unknown_among(values) or words.FUNCTIONS[name](way, *values)
            case ast.Subscript(value=part, slice=ast.Constant(value=at)):
                items = self.value(part, bound)
                words.require(isinstance(items, Unknown) or at < len(items))
                return unknown_among([items]) or items[at]
            case ast.Dict():
                return ast.literal_eval(tree)
            case ast.List(elts=parts):
                items = [self.value(part, bound) for part in parts]
                return unknown_among(items) or items
            case ast.Attribute(value=part, attr=key):
                target = self.value(part, bound)
                if isinstance(target, dict) and key in target:
                    return target[key]
                return unknown_among([target]) or unknown(INVALID)
            case ast.BoolOp() | ast.UnaryOp() | ast.Call(func=ast.Name(id="all" | "any")):
                return self.truth(tree, bound, self.absence_counts, None)
            case ast.IfExp():
                test = self.truth(tree.test, bound, self.absence_counts, None)
                then, otherwise = self.value(tree.body, bound), self.value(tree.orelse, bound)
                return test if isinstance(test, Unknown) else then if test else otherwise
            case ast.ListComp(generators=[loop]):
                if not isinstance(items := self.value(loop.iter, bound), list):
                    return unknown_among([items]) or unknown(INVALID)
                rows = [{**bound, loop.target.id: item} for item in items]
                tests = [self.truth(loop.ifs[0], row, self.absence_counts, None) for row in rows]
                kept = [row for row, passes in zip(rows, tests, strict=True) if passes is True]
                values = [self.value(tree.elt, row) for row in kept]
                return unknown_among([*tests, *values]) or values
            case ast.Call(func=ast.Name(id="exact"), args=[ast.Call(args=[_, *_] as rest) as get]):
                values = [self.value(each, bound) for each in (get.func.value, *rest)]
                return unknown_among(values) or look_up(True, *values)
            case ast.Call(func=ast.Name(id="exact"), args=[part]):
                return self.value(part, bound)
            case ast.Call(func=ast.Attribute(value=part, attr="get"), args=rest):
                values = [self.value(each, bound) for each in (part, *rest)]
                return unknown_among(values) or look_up(has_exact(rest[0]), *values)
            case (
                ast.Call(func=ast.Name(id="like" | "matches" as word), args=[part, pattern])
                | ast.Call(func=ast.Attribute(value=part, attr=word), args=[pattern])
            ):
                pair = self.value(part, bound), self.value(pattern, bound)
                return unknown_among(pair) or fits(word, *pair, GRANTS if has_exact(part) else way)
            case ast.Call(func=ast.Name(id="len"), args=[part]):
                target = self.value(part, bound, way)
                if isinstance(target, words.Set):
                    return words.length(target)
                if isinstance(target, (str, list, dict)):
                    return len(target)
                return unknown_among([target]) or unknown(INVALID)
            case (
                ast.Compare(left=left, ops=[sign], comparators=[right])
                | ast.BinOp(left=left, op=sign, right=right)
            ):
                symbol = SYMBOLS[type(sign)]
                # What a larger left side does to the call, which only history heeds.
                rising = way and {"+": way, ">": way, "<": -way}.get(symbol[0])
                rising = rising if isinstance(left, ast.Call | ast.BinOp) else None
                pair = self.value(left, bound, rising), self.value(right, bound)
                if isinstance(pair[0], words.Set) and not unknown_among(pair):
                    return words.on_sets(symbol, *pair, way)
                if isinstance(pair[0], words.Weekday) and not unknown_among(pair):
                    return words.is_on_day(*pair)
                return unknown_among(pair) or compare(symbol, *pair, way, has_exact(left, right))
        raise NotImplementedError(ast.dump(tree))


def unpacked(target, item):
    if isinstance(target, ast.Name):
        return {target.id: item}
    return {name.id: part for name, part in zip(target.elts, item, strict=True)}


def as_truth(value):
    if isinstance(value, Unknown):
        return value
    return bool(value) if isinstance(value, bool | list | dict | None) else unknown(INVALID)


def as_number(value):
    is_numeral = isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", value)
    return Fraction(str(value)) if is_numeral or type(value) in (int, float, Fraction) else None


def plain(value):
    if isinstance(value, str):
        value = plain_text(value)
        value = int(value) if value.isdecimal() else value
    number = as_number(value)
    return (type(value), str(value)) if number is None else number


def look_up(is_exact, table, key, default=None):
    if not isinstance(table, dict) or not isinstance(key, str):
        return unknown(INVALID)
    if key not in table and not is_exact and plain(key) in map(plain, table):
        return unknown(INVALID)
    return table.get(key, default)


def fits(word, text, patterns, way):
    if not isinstance(text, str):
        return unknown(INVALID)
    patterns = patterns if isinstance(patterns, list) else [patterns]
    test = PATTERNS[word]
    if (written := any(test(text, each) for each in patterns)) or way == GRANTS:
        return written
    respell = visible if word == "matches" else plain_text
    if not any(test(respell(text), respell(each)) for each in patterns):
        return False
    return True if way == STOPS else unknown(INVALID)


def compare(symbol, left, right, way, is_exact=False):
    """As written, and then in the plain spelling, unless a match would grant."""
    if symbol == "not in":
        found = compare("in", left, right, way and -way, is_exact)
        return found if isinstance(found, Unknown) else not found
    written = operate(symbol, left, right)
    matched = symbol != "!="
    way = way if matched else way and -way
    if symbol not in ("==", "!=", "in") or is_exact or way == GRANTS or written is matched:
        return written
    if plain(left) not in map(plain, right if symbol == "in" else [right]):
        return written
    return matched if way == STOPS else unknown(INVALID)


def operate(symbol, left, right):
    if symbol == "in":
        matches = [operate("==", left, member) for member in right]
        known = [each for each in matches if not isinstance(each, Unknown)]
        return any(known) if known or not matches else unknown(INVALID)
    is_equality = symbol in ("==", "!=")
    are_alike = type(left) is type(right) and isinstance(left, (str, bool))
    if is_equality and (are_alike or left is None or right is None):
        return (left == right) == (symbol == "==")
    if are_alike and symbol[0] in "<>" and isinstance(left, str) and left.isalpha():
        return OPERATORS[symbol](left, right) if right.isalpha() else unknown(INVALID)
    left, right = as_number(left), as_number(right)
    if left is None or right is None:
        return unknown(INVALID)
    return (left == right) == (symbol == "==") if is_equality else OPERATORS[symbol](left, right)


def spell(tree, predicate, within=0):
    """`within` is how tightly the spelling must hold together to go without brackets."""

    def of(part, binding=0):
        return spell(part, predicate, binding)

    binding = 9
    match tree:
        case ast.IfExp():
            binding, text = 0, f"{of(tree.body, 1)} if {of(tree.test, 1)} else {of(tree.orelse)}"
        case ast.BoolOp(op=word, values=parts):
            binding, word = (2, " and ") if isinstance(word, ast.And) else (1, " or ")
            text = word.join(of(part, binding) for part in parts)
        case ast.UnaryOp(op=ast.Not()):
            binding, text = 3, f"not {of(tree.operand, 3)}"
        case ast.Compare(left=left, ops=[sign], comparators=[right]):
            binding, text = 4, f"{of(left, 5)} {SYMBOLS[type(sign)]} {of(right, 5)}"
        case ast.BinOp(left=left, op=sign, right=right):
            binding = 5 if isinstance(sign, ast.Add) else 6
            text = f"{of(left, binding)} {SYMBOLS[type(sign)]} {of(right, binding + 1)}"
        case (
            ast.GeneratorExp(elt=element, generators=[loop])
            | ast.ListComp(elt=element, generators=[loop])
        ):
            filters = "".join(f" if {of(test, 1)}" for test in loop.ifs)
            text = f"{of(element)} for {loop.target.id} in {of(loop.iter, 1)}{filters}"
            text = f"[{text}]" if isinstance(tree, ast.ListComp) else text
        case ast.Call():
            text = f"{of(tree.func)}({', '.join(map(of, tree.args))})"
        case ast.List():
            text = f"[{', '.join(map(of, tree.elts))}]"
        case ast.Attribute():
            text = f"{of(tree.value, 9)}.{tree.attr}"
        case ast.Name():
            text = predicate(tree.id)
        case ast.Constant():
            text = json.dumps(tree.value, ensure_ascii=False)
    return text if binding >= within else f"({text})"
