import json
import re

import pytest

from guard.common.render import mermaid_lines, safe, tree_lines

HOSTILE = (
    'x"]) --> s9\n%%{init: {}}%% <b>`*a*`</b> $$1$$ fa:fa-bomb #35; \x1b[2J\u202e direction TB'
)


def step(id, *uses, **more):
    kind = "rule" if uses else "input"
    return {"id": id, "kind": kind, "statement": f"step {id}", "uses": list(uses), **more}


def test_a_refusal_names_its_rule_line_and_values(guard, shop, write, refund):
    output = guard("explain", "-p", shop, write("r.json", refund(901))).stdout
    assert output.startswith("deny: precondition_contradicted")
    assert re.search(r"within-total .*policy\.yaml:\d+", output)
    assert "args.amount = 901" in output
    assert "this_order.total = 900" in output


def test_json_is_the_full_answer_and_mermaid_has_its_steps(guard, shop, refund):
    run = ("explain", "-p", shop, "-", "--format")
    answer = json.loads(guard(*run, "json", input=refund(40)).stdout)
    graph = guard(*run, "mermaid", input=refund(40)).stdout
    assert answer["decision"] == "allow"
    edges = {(str(used), str(each["id"])) for each in answer["proof"] for used in each["uses"]}
    assert edges
    assert set(re.findall(r"s(\d+) --> s(\d+)", graph)) == edges


def test_a_request_saved_on_windows(guard, shop, refund):
    saved = b"\xef\xbb\xbf" + json.dumps(refund(40), indent=2).replace("\n", "\r\n").encode()
    assert guard("explain", "-p", shop, "-", input=saved).stdout.startswith("allow")


def test_an_unreadable_request_is_explained_too(guard):
    output = guard("explain", "-", input="{").stdout
    assert output.startswith("step_up: invalid_input")
    assert "not valid JSON" in output


@pytest.mark.parametrize("form", ["tree", "json", "mermaid"])
def test_a_call_cannot_drive_the_terminal(guard, shop, form):
    request = {"tool": "read_file", "arguments": {"path": "a\x1b[2J\x9b\u202e\u2028\x85\rb"}}
    output = guard("explain", "-p", shop, "--format", form, "-", input=request, color=True).stdout
    assert "u202e" in output
    assert re.sub(r"\x1b\[\d+m|\n", "", output).isprintable()


def test_text_stays_text_in_mermaid():
    proof = [step(1, statement=HOSTILE, source=HOSTILE, values={HOSTILE: HOSTILE})]
    _, line = mermaid_lines(proof)
    first, *_ = pieces = re.fullmatch(r'  s1\(\["(.*)"\]\)', line)[1].split("<br>")
    for piece in pieces:
        assert not re.search(r'["<>`*$%:;#{}&\\]|direction ', re.sub(r"#\d+;", "", piece))
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), first) == safe(HOSTILE)


def test_a_shared_step_is_opened_once():
    proof = [step(1), step(2, 1), step(3, 2), step(4, 2, 3, rule="both", at="p.yaml:7")]
    assert list(tree_lines(proof)) == [
        "step 4  (by both, p.yaml:7)",
        "├─ step 2  [1]",
        "│  └─ step 1",
        "└─ step 3",
        "   └─ step 2  (see [1])",
    ]


@pytest.mark.parametrize(
    "uses",
    [lambda id: [id - 1], lambda id: [id - 1, max(id - 2, 1)], lambda id: [max(id - 2, 1), id - 1]],
    ids=["chain", "ladder", "ladder from its other side"],
)
def test_output_grows_with_the_proof_and_not_its_paths(uses):
    proof = [step(1), *(step(id, *uses(id)) for id in range(2, 5001))]
    lines = list(tree_lines(proof))
    assert len(lines) < 4 * len(proof)
    assert max(map(len, lines)) < 100
    opened = [re.search(r"step (\d+)(  \[\d+\])?$", line) for line in lines]
    assert {int(found[1]) for found in opened if found} == set(range(1, 5001))


def test_a_long_chain_of_real_rules(guard, write):
    rules = [{"premises": [f"p{n}"], "conclusion": f"p{n + 1}"} for n in range(1200)]
    policy = {"rules": rules, "default": {"action": "allow", "preconditions": ["p1200"]}}
    request = {"tool": "x", "claims": [{"predicate": "p0", "status": "verified"}]}
    output = guard("explain", "-p", write("p.json", policy), "-", input=request).stdout
    assert output.startswith("allow")
    assert "p0 is verified" in output
