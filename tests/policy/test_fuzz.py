"""Whatever the text, the loader gives a working gate or a located `PolicyError`."""

from hypothesis import given, settings
from hypothesis import strategies as st

from guard import Guard, PolicyError
from tests.policy.support import policy

QUICK = settings(max_examples=150, deadline=None, derandomize=True, database=None)
KEYS = (
    "version default aliases tool_aliases claims world_state rules define agents id tools name "
    "action allow ask deny argument preconditions forbid_if ask_if constraints redact when "
    "predicate arguments polarity status premises conclusion max_age sources"
)
MARKS = [": ", "\n", "\n  ", "- ", "[", "]", "{", "}", ", ", "&a ", "*a", "<<", "? ", "'", "|", "#"]
WORDS = st.sampled_from([*KEYS.split(), "t", "*", "p(A)", "[", "<x>", "[key]", ""])
DATA = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
MAPPINGS = st.dictionaries(WORDS, DATA, max_size=2)


def check(source):
    try:
        gate = Guard(source, store="memory")
    except PolicyError as error:
        places = [(problem.line, problem.column) for problem in error.problems]
    else:
        assert gate.decide("t", {"a": "b"}).to_dict(full=True)["reason"] != "gate_error"
        return
    assert min(map(min, places)) >= 1


@QUICK
@given(st.lists(WORDS | st.sampled_from(MARKS) | st.text(max_size=2), max_size=14).map("".join))
def test_raw_text(text):
    check(text)


@QUICK
@given(MAPPINGS.map(policy) | MAPPINGS.map(lambda keys: policy() | keys))
def test_raw_data(data):
    check(data)
