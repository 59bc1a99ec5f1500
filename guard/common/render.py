"""A proof as a tree for terminals, or as a Mermaid graph. Users' text stays text in both.

A proof here is a list of `ProofStep.to_dict()`, so a recorded one renders like a live one.
"""

import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

Step: TypeAlias = Mapping[str, Any]
Role: TypeAlias = Literal["outcome", "statement", "values", "note", "branch"]
Paint: TypeAlias = Callable[[str, Role], str]
"""Styles a piece of a line, which is already safe."""

# Controls, invisible and direction-changing marks, line separators, surrogates and tag characters.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff"
    r"\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)
# Letters and marks that count as printable, and yet show nothing.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U000e0100-\U000e01ef]"
)
# Even inside quotes, Mermaid acts on Markdown, HTML, maths, icons, directives and `direction TB`.
_MERMAID_MARKUP = re.compile(
    r"[^\w ,.=()/'?-]|(?<![^\W_])[_-]|[_-](?![^\W_])|^[\d =]|(?<=www)\.|(?<=direction) "
)
_MERMAID_SHAPES = {"input": '(["{}"])', "measurement": '{{{{"{}"}}}}', "rule": '["{}"]'}
_DEEPEST = 16


def safe(text: str) -> str:
    """Text as one line that can't move a terminal's cursor, reorder itself or hide a part.

    The escapes are JSON's, so compact JSON keeps its meaning.
    """
    return _UNSAFE.sub(lambda found: json.dumps(found[0]).strip('"'), text)


def visible(text: str) -> str:
    """For an approver, who must see every character: those that show nothing are escaped."""
    return "".join(
        each if each.isprintable() and not _BLANK.match(each) else json.dumps(each)[1:-1]
        for each in text
    )


def tree_lines(
    proof: Sequence[Step], paint: Paint = lambda text, _: text, width: int | None = None
) -> Iterator[str]:
    """The outcome, with what each step rests on beneath it.

    A step that several use is opened once. A long chain goes on in a tree of its own below, so
    that the indentation, and with it the output, stays in proportion to the proof. A note that
    would pass `width` gets a line of its own.
    """
    steps = {step["id"]: step for step in proof}
    times_used = Counter(used for step in proof for used in step["uses"])
    marks: dict[int, int] = {}
    roots = deque(proof[-1:])
    while roots:
        stack = [(roots.popleft(), "", "", 0)]
        while stack:
            step, branch, indent, depth = stack.pop()
            id, uses = step["id"], step["uses"]
            role: Role = "outcome" if step is proof[-1] else "statement"
            line = paint(branch, "branch") + paint(safe(step["statement"]), role)
            if depth and id in marks:
                yield line + paint(f"  (see [{marks[id]}])", "note")
                continue
            is_cut = bool(uses) and depth == _DEEPEST
            if is_cut or (uses and times_used[id] > 1):
                marks.setdefault(id, len(marks) + 1)
            if is_cut:
                roots.append(step)
                yield line + paint(f"  (continued at [{marks[id]}])", "note")
                continue
            if id in marks:
                line += paint(f"  [{marks[id]}]", "note")
            below: list[tuple[str, Role]] = [(value, "values") for value in step_values(step)]
            if note := step_note(step):
                if width and len(f"{branch}{step['statement']}  ({note})") > width:
                    below.insert(0, (f"({note})", "note"))
                else:
                    line += paint(f"  ({safe(note)})", "note")
            yield line
            for text, role in below:
                yield paint(indent + ("│ " if uses else "  "), "branch") + paint(safe(text), role)
            for at, used in reversed(list(enumerate(uses, 1))):
                fork, rail = ("└─ ", "   ") if at == len(uses) else ("├─ ", "│  ")
                stack.append((steps[used], indent + fork, indent + rail, depth + 1))
        if roots:
            yield ""


def mermaid_lines(proof: Sequence[Step]) -> Iterator[str]:
    """A flowchart with one node a step, and arrows from premises up to their conclusion."""
    yield "flowchart BT"
    for step in proof:
        lines = filter(None, [step["statement"], *step_values(step), step_note(step)])
        label = "<br>".join(map(_mermaid_text, lines))
        yield f"  s{step['id']:d}{_MERMAID_SHAPES[step['kind']].format(label)}"
        for used in step["uses"]:
            yield f"  s{used:d} --> s{step['id']:d}"


def remedy_lines(remedies: Sequence[Sequence[Step]]) -> Iterator[tuple[str, str]]:
    """A label and a sentence for each step of each plan."""
    for number, plan in enumerate(remedies):
        for at, step in enumerate(plan):
            yield "  then" if at else "or" if number else "remedy", safe(step["message"])


def step_values(step: Step) -> list[str]:
    return [f"{name} = {value}" for name, value in step.get("values", {}).items()]


def step_note(step: Step) -> str:
    rule, source, at = step.get("rule"), step.get("source"), step.get("at")
    return ", ".join(filter(None, [rule and f"by {rule}", source and f"from {source}", at]))


def _mermaid_text(text: str) -> str:
    return _MERMAID_MARKUP.sub(lambda found: f"#{ord(found[0])};", safe(text))
