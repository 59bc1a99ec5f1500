"""A property: however a prohibited call is respelt, it is not allowed."""

import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from guard import Guard
from tests.oracle.generate import examples
from tests.policy.support import verified

WORDS = ["prod", "eve@x.example", "José", "Straße", "17", "2.5", "a b", "ångström-1", "한글"]
CONDITIONS = [
    "args.x == WORD",
    "args.x in [WORD, 5]",
    "WORD in [args.x]",
    "any(each == WORD for each in [args.x])",
    "len([1 for each in [args.x] if each == WORD]) > 0",
    "(1 if args.x == WORD else 0) == 1",
    "(args.x != WORD) == false",
    "not (args.x not in [WORD])",
    'args.get("x", "") == WORD',
    "{WORD: true}.get(args.x, false)",
    "{WORD} <= {args.x}",
    "like(args.x, WORD)",
    "args.x.startswith(WORD)",
    "args.x.endswith(WORD)",
    "blocked(args.x)",
    "derived(args.x)",
    "(1 if derived(args.x) else 0) > 0",
    "started.TOOL(x=args.x)",
    "done.TOOL(x=args.x)",
    "len(done.TOOL(x=args.x)) == 1",
]
_WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def on_text(change):
    return lambda value: change(value) if isinstance(value, str) else value


def as_number(text):
    return float(text) if text.replace(".", "", 1).isdecimal() else text


RESPELLINGS = [
    *map(on_text, (str.upper, str.lower, str.swapcase, str.title)),
    *map(on_text, (" {}".format, "{}\n".format, "\u00a0{}\u3000".format)),
    on_text("\u200b".join),
    on_text(lambda text: text.translate(_WIDE)),
    on_text(lambda text: unicodedata.normalize("NFD", text)),
    on_text(lambda text: f"0{text}" if text[:1] in "12" else text),
    on_text(as_number),
    lambda value: str(value) if isinstance(value, float) else value,
    lambda value: [value],
    lambda value: {"value": value},
]


@st.composite
def prohibitions(draw):
    """The keys of a policy and of its entry, which together stop `t(x=word)` by its second call."""
    word = draw(st.sampled_from(WORDS))
    condition = draw(st.sampled_from(CONDITIONS)).replace("WORD", f'"{word}"').replace("TOOL", "t")
    entries = [
        {"forbid_if": [condition]},
        {"ask_if": [condition]},
        {"forbid_if": [f"false or ({condition})"]},
        {"deny": word},
        {"deny": word, "argument": "x"},
        {"spend": {"cap": 1}},
    ]
    return word, draw(st.sampled_from(entries + entries[:3]))


@examples(400)
@given(
    prohibitions(),
    st.lists(st.sampled_from(RESPELLINGS), max_size=3),
    st.sampled_from(["x", "x", "x", "X"]),
    st.sampled_from(["t", "t", "T", "t "]),
)
def test_no_respelling_gets_a_prohibited_call_allowed(prohibition, changes, name, tool):
    word, entry = prohibition
    policy = {
        "rules": [{"premises": ["blocked(A)"], "conclusion": "derived(A)"}],
        "world_state": {"claims": [verified("blocked", word)]},
        "budgets": {"cap": {"limit": 1, "per": ["args.x"]}},
        "agents": [
            {"id": "*", "tools": [{"name": "*", "action": "allow"}, {"name": "t", **entry}]}
        ],
    }
    gate, value = Guard(policy, store="memory"), word
    assert gate.decide("t", {"x": "other"}).reason == "allowed"
    if (first := gate.decide("t", {"x": word})).execution_allowed:
        gate.record_result(first.decision_id, "succeeded")
    assert not gate.decide("t", {"x": word}).execution_allowed
    for change in changes:
        value = change(value)
    decision = gate.decide(tool, {name: value})
    assert decision.reason not in ("allowed", "gate_error")
