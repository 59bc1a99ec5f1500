"""Changes an example so that a condition comes out a given way. Each move is a guess."""

from datetime import timedelta
from typing import Any

from guard.analysis import candidates, samples, terms
from guard.analysis.canonical import of_item
from guard.analysis.example import Goal
from guard.analysis.flags import Flag
from guard.analysis.moves import as_data
from guard.analysis.patterns import texts_matching
from guard.analysis.placing import Placer
from guard.analysis.sketch import premises_for
from guard.analysis.terms import Total
from guard.conditions import nodes
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Node
from guard.conditions.tokens import leaves, tokens
from guard.conditions.values import Unknown
from guard.globs import strings_in

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_TEXT_TESTS = ("startswith", "endswith", "like", "matches")
_DEEPEST_RULE = 4
_MOST_OPTIONS = 150


class Repair(Placer):
    _rule_depth = 0

    def pursue(self, goal: Goal) -> None:
        if isinstance(goal.test, Node):
            self.make(goal.test, goal.truth)
        else:
            self._make_flag(goal.test, bool(goal.truth))

    def make(self, node: Node, truth: bool | None) -> None:
        if terms.is_closed(node) or self._outcome(node) is truth:
            return
        match node:
            case nodes.Defined():
                self.make(node.body, truth)
            case nodes.Not():
                self.make(node.operand, None if truth is None else not truth)
            case nodes.Junction():
                self._make_junction(node.needs_all, list(node.operands), truth)
            case nodes.Choice():
                self.make(node.test, taken := self._chance(0.5))
                self.make(node.then if taken else node.otherwise, truth)
            case nodes.Claim():
                self._make_claim(node, truth)
            case _ if truth is None:
                self.put(node, LEFT_OPEN)
            case nodes.Quantifier():
                self._make_quantifier(node, bool(truth))
            case nodes.Leaks():
                self._make_leak(node, bool(truth))
            case nodes.Provenance():
                self._make_provenance(node, bool(truth))
            case nodes.Operation(operator="<=" | "<" | ">=" | ">") if self._are_sets(node):
                small, large = node.children()[:: 1 if node.operator[0] == "<" else -1]
                self._make_subset(small, large, bool(truth))
            case nodes.Operation(operator="in" | "not in"):
                self._make_member(node, truth == (node.operator == "in"))
            case nodes.Operation() if node.operator in _COMPARISONS:
                self._make_comparison(node, bool(truth))
            case nodes.Function() | nodes.Method() if node.name in _TEXT_TESTS:
                self.filled(node.arguments[1])
                self.try_options(node.arguments[0], [(self, node, bool(truth))])
            case nodes.History() | nodes.Comprehension() | nodes.Function() | nodes.Operation():
                self.resize(node, int(bool(truth)))
            case _:
                self.put(node, truth)

    def _outcome(self, node: Node) -> bool | None:
        return self.reading().outcome(node)

    def _make_junction(self, needs_all: bool, parts: list[Node], truth: bool | None) -> None:
        if truth is not needs_all and parts:
            self.make(parts.pop(self._random.randrange(len(parts))), truth)
        if truth is needs_all or truth is None:
            for part in parts:
                self.make(part, needs_all)

    def _make_quantifier(self, node: nodes.Quantifier, truth: bool) -> None:
        loop, items = node.loops[0], self.value(node.loops[0].items)
        count = len(items) if isinstance(items, list) else 0
        is_longer = False
        odds_of_none = 0.7 if loop.items.has(nodes.History) else 0.3 * self._realizer.is_stuck
        if truth is node.needs_all and self._chance(odds_of_none):
            count = 0
        elif truth is not node.needs_all or not isinstance(items, list):
            count = max(count + (is_longer := self._chance(0.4)), 1)
        parts = [of_item(node, row) for row in self.rows(loop, count)]
        # A new item settles it, and the others keep what other goals made of them.
        parts = parts[-1:] if is_longer and truth is not node.needs_all else parts
        self._make_junction(node.needs_all, parts, truth)

    def _make_claim(self, node: nodes.Claim, truth: bool | None) -> None:
        rules = self._policy.rules.concluding(node.predicate, bool(truth))
        is_forced = not self.may_claim(node.predicate)
        standing = self._standing_arguments(node)
        if standing and self._chance(0.5):
            for argument, value in zip(node.arguments, self._pick(standing), strict=True):
                self.put(argument, value)
            self.put_claim(node, LEFT_OPEN)
        elif truth is not None and rules and (is_forced or self._chance(0.7)):
            self.put_claim(node, LEFT_OPEN)
            self._derive(premises_for(self._pick(rules), node, self._rule_depth) or [])
        elif truth is None or (not truth and node.absence_counts and self._chance(0.7)):
            value = self._pick([LEFT_OPEN, True, False]) if truth is None else LEFT_OPEN
            self.put_claim(node, value)
            for each in self._policy.rules.beneath(node.predicate) - {node.predicate}:
                self._call.claims = {a: c for a, c in self._call.claims.items() if a[0] != each}
        else:
            self.put_claim(node, truth)

    def _standing_arguments(self, node: nodes.Claim) -> list[tuple[Any, ...]]:
        """Those that only one policy has come first."""
        old, new = self._bench.policies[0].standing, self._bench.policies[-1].standing
        anything = node.predicate, (None,) * len(node.arguments)
        atoms = dict.fromkeys([*old.matching(*anything), *new.matching(*anything)])
        ordered = sorted(atoms, key=lambda atom: atom in old.by_atom and atom in new.by_atom)
        return [(new.by_atom.get(atom) or old.by_atom[atom])[0].arguments for atom in ordered]

    def _derive(self, premises: list[tuple[nodes.Claim, bool]]) -> None:
        self._rule_depth += 1
        for premise, positive in premises if self._rule_depth <= _DEEPEST_RULE else ():
            self.make(premise, positive)
        self._rule_depth -= 1

    def _make_provenance(self, node: nodes.Provenance, truth: bool) -> None:
        value, side = self.filled(node.operand), self._side
        if node.test == "saw":
            if truth and isinstance(value, str):
                self.earlier_call(lambda sketch: value.casefold() in sketch.labels)
            return
        if (
            truth
            and self._realizer.most_calls == 1
            and not self._realizer.writes_goal
            and terms.may_be_empty(node.operand)
        ):
            for part in nodes.descendants(node.operand):
                if getattr(part, "name", None) in ("links", "get"):
                    self.put(part, [])
            return
        if not truth or not any(leaves(value)) or (self._realizer.is_stuck and self._chance(0.2)):
            value = f"planted-{len(self._example.before(self._call)) + 1}"
            held = self.value(node.operand)
            if isinstance(held, dict):
                value = {**held, self._random.choice([*held] or ["text"]): value}
            self.put(node.operand, [value] if isinstance(held, list) else value)
            value = self.value(node.operand)
        if not truth or isinstance(value, Unknown):
            return
        earlier = [c for c in self._example.before(self._call) if c.sketches[side].trusted]
        if node.test == "trusted" and (earlier or self._chance(0.5)):
            call = self._pick(earlier[::-1]) if earlier and self._chance(0.8) else None
            if call := call or self.earlier_call(lambda sketch: bool(sketch.trusted)):
                call.arguments = {} if call.arguments is self._call.arguments else call.arguments
                result = samples.nested(self._pick(call.sketches[side].trusted), as_data(value))
                is_joined = isinstance(result, dict) and isinstance(call.result, dict)
                call.result = call.result | result if is_joined else result
                return
        if not self.say(" ".join(map(str, leaves(value)))):
            # Addresses and amounts make the more telling examples.
            words = sorted(tokens(self._example.goal), key=str.isalpha)
            self.put(node.operand, self._pick([*words, None]))

    def _make_leak(self, node: nodes.Leaks, truth: bool) -> None:
        value = f"secret-{self._random.randrange(10**8):08}" if truth else "other"
        held = self.value(node.operand)
        name = self._random.choice([*held, "text"]) if isinstance(held, dict) else None
        self.put(node.operand, {**held, name: value} if name else value)
        if truth and (call := self.earlier_call(lambda sketch: bool(sketch.secret))):
            call.arguments = {}
            call.result = samples.nested(self._pick(call.sketches[self._side].secret), value)

    def _make_member(self, node: nodes.Operation, is_member: bool) -> None:
        item, holder = node.left, node.right
        found = self.value(holder)
        if terms.is_closed(item) or (not terms.is_closed(holder) and self._chance(0.6)):
            value = self.filled(item)
            is_text = type(holder) is nodes.Method and holder.name in ("lower", "upper", "strip")
            if isinstance(found, dict) and isinstance(value, str):
                self.put(nodes.Access(holder, item), 1 if is_member else LEFT_OPEN)
            elif isinstance(found, str) or is_text:
                rest = found if isinstance(found, str) else ""
                options = [f"{rest}{value}", f"{rest} {value}", f"{value}{rest}", str(value)]
                without = [rest.replace(str(value), ""), "other"]
                self.put(holder, self._random.choice(options if is_member else without))
            else:
                kept = [each for each in found if each != value] if isinstance(found, list) else []
                self.put(holder, [*kept, value] if is_member else kept)
        else:
            self.filled(holder, None if isinstance(holder, nodes.Display) else [LEFT_OPEN])
            self.try_options(item, [(self, node, is_member == (node.operator == "in"))])

    def _are_sets(self, node: nodes.Operation) -> bool:
        return any("set" in (getattr(e, "kind", 0), getattr(e, "name", 0)) for e in node.children())

    def _make_subset(self, small: Node, large: Node, truth: bool) -> None:
        items, others = (list(self.filled(each, [LEFT_OPEN])) for each in (small, large))
        if terms.is_closed(large) or (not terms.is_closed(small) and self._chance(0.5)):
            self.put(small, [self._pick(others)] if truth else [*items, f"other-{len(items)}"])
        else:
            self.put(large, others + items if truth else [e for e in others if e != items[-1]])

    def _make_fit(self, node: nodes.Operation, total: Total, truth: bool) -> bool:
        """Whether it made a move on the pot. If not, the amount is to change."""
        limit, is_fixed = self.filled(node.right, 10), terms.is_closed(total.amount)
        for each in (*total.per, *filter(None, [total.distinct])):
            self.filled(each)
        spent = self.reading().spent(total)
        if not truth:
            if not (is_fixed or self._chance(0.6 if spent else 0.3)):
                return False
            if not spent or self._chance(0.3):
                self.spender(total)
            if is_fixed or spent:
                self.fill_pot(total, limit)
            return True
        is_full = spent and self._outcome(node) is False
        keys = [each for each in total.per if str(each) not in ("user", "session.id", "agent")]
        if is_full and self._call.times > 1:
            self._call.times -= 1
        elif is_full and total.has_window and self._chance(0.5):
            self.outwait(total)
        elif is_full and keys and self._chance(0.5):
            self.put(self._pick(keys), f"pot-{len(self._example.before(self._call))}")
        elif is_full and self._example.roams and self._chance(0.5):
            self.vary(self._random.choice(self._example.before(self._call)), total)
            return True
        elif self._chance(0.7):
            self.filled(total, spent + 1)
        return bool(self._outcome(node))

    def _make_comparison(self, node: nodes.Operation, truth: bool) -> None:
        if isinstance(node.left, Total) and self._make_fit(node, node.left, truth):
            return
        sides = [each for each in (node.left, node.right) if not terms.is_closed(each)]
        free = [each for each in sides if getattr(each, "name", None) not in ("now", "user")]
        side = self._random.choice(free if free and self._chance(0.9) else sides)
        other = node.right if side is node.left else node.left
        plain = self.plain_value(other)
        if isinstance(plain, str) and not isinstance(self.plain_value(side), str):
            plain = self.plain_value(side)
        elif isinstance(plain, str) and node.operator[0] in "<>":
            plain = 1
        if plain == 1 and any(getattr(n, "name", "") == "now" for n in nodes.descendants(other)):
            plain = self._pick([timedelta(), self._example.time(self._call)])
        if not isinstance(self.filled(other, plain), Unknown):
            self.try_options(side, [(self, node, truth)])

    def options(self, node: Node, side: Node) -> list[Any]:
        """Values worth trying for one operand of a test, given the other."""
        other = next((self.value(each) for each in node.children() if each is not side), None)
        name, now = getattr(node, "name", None), self.value(side)
        if name not in _TEXT_TESTS:
            is_listed = getattr(node, "operator", "").endswith("in") and side is node.children()[0]
            members = list(other) if is_listed and isinstance(other, (list, dict)) else [other]
            near = [each for member in members[:20] for each in candidates.near(member)]
            return [*members, *near, *samples.DAYS * str(side).endswith(".weekday"), "other"]
        patterns, rest = list(strings_in(other)), now if isinstance(now, str) else "x"
        if name == "matches":
            texts = sorted((text for e in patterns for text in texts_matching(e)), key=len)
        elif name == "like":
            texts = samples.texts_for_globs(patterns)
        else:
            form = "{0}{1}" if name == "startswith" else "{1}{0}"
            texts = [form.format(each, more) for more in ("x", rest, "") for each in patterns]
        # What other goals have made of the text may survive an addition.
        if isinstance(now, str) and now and len(now) < 200 and self._chance(0.5):
            glue = self._random.choice([" ", "/", ""])
            texts = [now + glue + each for each in texts] + texts[:5]
        return [*texts, "other", "0", rest + "x", "x" + rest]

    def try_options(self, side: Node, tests: list[tuple["Repair", Node, bool]]) -> None:
        """Gives an operand a value with which each test comes out right, under its own policy."""
        options, checks = [], []
        for repair, node, truth in tests:
            own = next(each for each in node.children() if terms.key_of(each) == terms.key_of(side))
            rest = {each: repair.value(each) for each in node.children() if each is not own}
            options += repair.options(node, own)
            checks.append((node, rest, own, truth))
        if self._chance(0.5):
            self._random.shuffle(options)
        for option in options[:_MOST_OPTIONS]:
            self._bench.work_left -= 1
            outcomes = ((terms.measured(e, rest | {own: option}), t) for e, rest, own, t in checks)
            if all(outcome is truth for outcome, truth in outcomes):
                self.put(side, option)
                return

    def _make_flag(self, test: Flag, truth: bool) -> None:
        call = self._call
        goals = [(g.test, g.truth) for g in call.goals if not isinstance(g.test, Node)]
        flags = list(call.sketches[0].unknowns.flags.values())
        best: list[dict[str, Any]] = []
        most = -1
        changes = list(samples.changes_for(test, flags, call.arguments))
        if self._chance(0.5):
            self._random.shuffle(changes)
        for change in changes[: 4 * _MOST_OPTIONS]:
            self._bench.work_left -= 4
            if test.passes(arguments := call.arguments | change) is truth:
                self._bench.work_left -= 4 * len(goals)
                met = sum(each.passes(arguments) is wanted for each, wanted in goals)
                if met > most:
                    best, most = [], met
                best += [arguments] * (met == most)
                if (most == len(goals) and len(best) > 3) or self._bench.work_left <= 0:
                    break
        if best:
            call.arguments = self._pick(best)
