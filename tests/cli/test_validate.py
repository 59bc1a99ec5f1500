from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def policy(*entries, top=""):
    """The first entry stands on line 4."""
    tools = "".join(f"      - {{{entry}}}\n" for entry in entries)
    return f"agents:\n  - id: bot\n    tools:\n{tools}{top}\n"


def when(condition, key="preconditions", top=""):
    return policy(f"name: t, action: allow, {key}: ['{condition}']", top=top)


MISTAKES = [
    (policy("name: t, preconditions: [p]"), "4:16: warning: nothing grants 't'"),
    (policy("name: t, deny: '*.pem'"), "nothing grants 't', so it is denied"),
    (policy("name: 'a*', preconditions: [p]", "name: 'b*', action: allow"), "nothing grants 'a*'"),
    (policy("name: t, action: deny, forbid_if: [args.a > 1]"), "denies every call of 't'"),
    (policy("name: t, action: allow", "name: '*', action: deny"), "always denied at p.yaml:5"),
    (when("p", top="define: {big: args.a > 1}"), "5:10: warning: 'big' is defined but not used"),
    (when("p", top="claims: {p: {}, q: {}}"), "5:17: warning: the claim 'q' is declared, but"),
    (when("true"), "`true` is constant"),
    (when("most > 1", top="define: {most: 5}"), "`most > 1` is constant"),
    (when('args.a == "x" or "y"'), '`"y"` is constant, and stands alone beside `or`'),
    (when("args.a == args.a"), "compares a value with itself"),
    (when("amount < 5"), "write args.amount for an argument"),
    (when("args.currency in [USD]"), "'USD' is read as an undeclared claim"),
    (policy("name: t, action: allow, preconditions: [args.a], forbid_if: [args.a]"), "both"),
    (when("done.t()"), "`done.t()` counts any user's call"),
    (when("p", top="budgets: {calls: {limit: 5}}"), "no entry spends from the budget 'calls'"),
    (when("p", top="evidence_routes: {q: {type: http, endpoint: 'https://a.example'}}"), "routed"),
    ("agents: []", "`agents` is empty"),
]
SOUND = [
    policy("name: db, allow: 'SELECT *'", "name: 'd*', constraints: {sql: {verbs: SELECT}}"),
    policy("name: bash, action: deny"),
    policy("name: search, argument: query, allow: 'weather *'"),
    policy("name: get, allow: 'https://*.example.com/**'"),
    policy("name: bash, allow: 'git *'"),
    policy("name: t, preconditions: [p]", top="default: ask"),
    policy("name: '{a,b}', preconditions: [p]", "name: 'b*', action: allow"),
    policy("name: '*_file', preconditions: [p]", "name: 'read_*', action: allow"),
    policy("name: t, ask_if: [args.a]", top="  - {id: '*', tools: [{name: t, action: allow}]}"),
    policy("name: '*', action: allow", "name: t, action: deny"),
    policy("name: t, action: allow", top="  - {id: other, tools: [{name: t, action: deny}]}"),
    when("big", top="define: {most: 5, big: args.a > most}"),
    when("q", top="claims: {p: {}}\nrules: [{premises: [p], conclusion: q}]"),
    when("args.a < most", top="claims: {most: {}}"),
    "claims: {user_authenticated: {max_age: 5m}}",
    "version: 1",
    when("done.t(id=args.id)"),
    when("session.done.t()"),
    when("any(c.user == user for c in done.t())"),
    when('trusted("a")'),
    policy(
        "name: t, action: allow, spend: {b: cost}",
        top="budgets: {b: {limit: 5, per: pot}}\ndefine: {cost: args.a, pot: args.b}",
    ),
]


@pytest.mark.parametrize(("text", "warning"), MISTAKES)
def test_a_likely_mistake_is_one_warning(guard, write, text, warning):
    result = guard("validate", write("p.yaml", text))
    assert warning in result.stdout
    assert result.stdout.endswith("p.yaml: 1 warning\n")
    assert result.exit_code == 0
    assert guard("validate", "--strict", "p.yaml").exit_code == 1


@pytest.mark.parametrize("text", SOUND)
def test_a_near_miss_is_none(guard, write, text):
    assert guard("validate", "--strict", write("p.yaml", text)).stdout == "p.yaml: ok\n"


def test_the_starter_and_the_airline_have_no_warning(guard):
    files = [ROOT / "guard/policy/starter.yaml", ROOT / "scenarios/tau_airline/policy.yaml"]
    result = guard("validate", "--strict", *map(str, files))
    assert result.exit_code == 0, result.stdout


def test_errors_are_located_and_every_file_is_checked(guard, write):
    bad = write("bad.yaml", policy("name: t, acton: allow", "name: u, preconditions: ['1 +']"))
    result = guard("validate", bad, write("good.yaml", "version: 1"))
    assert result.exit_code == 1
    assert result.stdout.startswith("bad.yaml:4:19: error: unknown key 'acton'\n  hint: did you")
    assert "\nbad.yaml:5:" in result.stdout
    assert result.stdout.endswith("bad.yaml: 2 errors\ngood.yaml: ok\n")


def shaped(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


TEXT = {"type": "string"}
SCHEMAS = {
    "refund": shaped(amount={"type": "number"}, card_number=TEXT, to=shaped(country=TEXT)),
    "report": shaped(statement=TEXT, title=TEXT),
    "anything": {"type": "object"},
}
TOOLS = [{"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()]


@pytest.fixture
def against(guard, write):
    def validate(text, tools=TOOLS):
        return guard("validate", write("p.yaml", text), "--tools", write("tools.json", tools))

    return validate


@pytest.mark.parametrize(
    "tools",
    [
        TOOLS,
        {"tools": TOOLS, "nextCursor": None},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": TOOLS}},
        [{"name": "refund", "input_schema": SCHEMAS["refund"]}],
        [{"type": "function", "function": {"name": "refund", "parameters": SCHEMAS["refund"]}}],
    ],
)
def test_tool_lists_in_their_usual_shapes(against, tools):
    result = against(policy("name: refund, action: allow, ask_if: [args.amont > 5]"), tools)
    assert "p.yaml:4:48: error: 'refund' has no argument 'amont'" in result.stdout
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("keys", "near"),
    [
        ("name: refnud", "refund"),
        ("name: '{refund,reprot}'", "report"),
        ("name: refund, ask_if: ['args.get(\"amont\", 0) > 5']", "amount"),
        ("name: refund, ask_if: ['\"amont\" in args']", "amount"),
        ("name: refund, ask_if: ['args.to.contry == \"x\"']", "country"),
        ("name: refund, forbid_if: ['started.refund(amont=1)']", "amount"),
        ("name: refund, approval_may_vary: [amont]", "amount"),
        ("name: refund, redact: [cardnumber]", "card_number"),
        ("name: refund, redact: [contry]", "country"),
        ("name: refund, argument: cardnumber, deny: '4*'", "card_number"),
        ("name: report, constraints: {sql: {argument: statment}}", "statement"),
        ("name: refund, constraints: {schema: {properties: {amont: {maximum: 5}}}}", "amount"),
    ],
)
def test_a_misspelt_name_is_an_error_with_a_near_match(against, keys, near):
    result = against(policy(f"{keys}, action: allow"))
    assert f"did you mean {near!r}?" in result.stdout
    assert result.stdout.endswith("p.yaml: 1 error\n")


def test_arguments_are_followed_through_define_and_aliases(against):
    top = "define: {big: args.amont > 5}\ntool_aliases: {refund: pay_back}"
    result = against(policy("name: pay_back, action: allow, ask_if: [big]", top=top))
    assert "'refund' has no argument 'amont'" in result.stdout


def test_arguments_in_budgets(against):
    top = "budgets: {b: {limit: 5, per: [args.cardnumber]}}"
    output = against(policy("name: refund, action: allow, spend: {b: args.amont}", top=top)).stdout
    assert "p.yaml:4:50: error: 'refund' has no argument 'amont'" in output
    assert "p.yaml:5:31: error: 'refund' has no argument 'cardnumber'" in output


def test_a_constraint_that_would_find_no_argument(against):
    result = against(policy("name: report, action: allow, constraints: {sql: {verbs: SELECT}}"))
    assert "no argument that the sql constraint would find" in result.stdout


def test_what_may_be_meant_only_warns(against):
    result = against(
        policy("name: 're*', action: allow, ask_if: [args.amount > 5]", "name: bash, action: deny")
    )
    assert "warning: 'report' has no argument 'amount'" in result.stdout
    assert "warning: no listed tool is named 'bash'" in result.stdout
    assert "no entry, and get `default`: anything\n" in result.stdout
    assert result.exit_code == 0


def test_a_precautionary_redact_only_warns(against):
    result = against(policy("name: refund, action: allow, redact: [iban]"))
    assert "warning: 'refund' has no argument 'iban'" in result.stdout
    assert result.exit_code == 0


def test_sound_names_pass(against):
    entries = [
        "name: 're*', action: allow, ask_if: ['args.get(\"amount\", 0) > 5'], redact: card_number",
        "name: anything, action: allow, ask_if: [args.whatever]",
    ]
    assert against(policy(*entries)).stdout == "p.yaml: ok\n"


@pytest.mark.parametrize("tools", ["{", "3", {"error": {}}, [{"title": "x"}], ["x"]])
def test_a_file_that_is_no_tool_list(against, tools):
    result = against("version: 1", tools)
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: tools.json: ")
