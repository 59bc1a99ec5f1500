"""Globs over respelt values, paths, commands, SQL and URLs. The inputs are only classified."""

import time
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard import Guard, PolicyError
from tests.policy.support import policy, problems


def passing(entry, values, name="value"):
    gate = Guard(policy(entry))
    tool = entry.get("name", "t").replace("*", "t")
    reasons = [gate.decide(tool, {name: each}).reason for each in values]
    assert set(reasons) <= {"allowed", "forbidden", "out_of_scope", "approval_required"}
    return [each for each, reason in zip(values, reasons, strict=True) if reason == "allowed"]


def refusing(glob, key="deny", **more):
    return {"action": "allow", key: glob, **more}


@pytest.mark.parametrize("key", ["deny", "ask"])
@pytest.mark.parametrize(
    ("glob", "caught", "missed"),
    [
        ("prod", ["ｐｒｏｄ", "pr\u200bod", "\u00a0PROD\n"], ["product", "a/prod", 1]),
        ("ＰＲＯＤ-*", ["prod-1"], ["prod"]),
        ("straße", ["STRASSE"], ["strase"]),
        ("a＊", ["a*"], ["ab"]),
        ("1234", [1234, Decimal("1234.0"), "01234", "1.234e3", "１２３４", [1234]], [12345, None]),
        ("{007,1.50}", [7, "7", Decimal("1.5")], [70, 15]),
        ("12*", [1234, "+12"], [312]),
        ("true", [True, "TRUE"], [False, 1]),
    ],
)
def test_refusing_globs_match_in_the_plain_spelling(key, glob, caught, missed):
    assert passing(refusing(glob, key), caught + missed) == missed


def test_granting_globs_stay_exact():
    assert passing({"allow": ["dev", "12"]}, ["dev", "ｄｅｖ", "DEV", "12.0", 12]) == ["dev"]
    lists = [["12", 13], ["12", 99]]
    assert passing({"allow": "1?", "argument": "value"}, lists) == lists[:1]


@pytest.mark.parametrize("name", ["path", "value"])
@pytest.mark.parametrize(
    ("glob", "caught", "missed"),
    [
        ("C:\\Users\\ann\\Private\\**", ["c:/users/ann/private/a", "~/Private/a"], ["C:/Users/a"]),
        ("**/PrivateNotes/**", ["C:\\a\\PRIVAT~1\\b", "a/PrivateNotes./b"], ["C:\\PROGRA~1\\b"]),
        ("~/.ssh/**", ["/home/ann/.ssh/a", "file:///root/.ssh/a"], ["/home/ann/a"]),
        (".env", ["a/.env", "a\\.env::$DATA"], ["a/.env.example", "HEAD~1"]),
        ("keys/**", ["/srv/app/keys/a"], ["/srv/monkeys/a"]),
        ("/srv/app/keys/**", ["keys/a", "../app/keys/a"], ["a/keys/b"]),
    ],
)
def test_a_refusing_glob_knows_a_files_other_names(name, glob, caught, missed):
    assert passing(refusing(glob), caught + missed, name) == missed


def test_a_bare_word_is_a_file_only_in_an_argument_for_files():
    assert passing(refusing(["keys", "/srv/admin"]), ["a/keys/b", "admin"], "path") == []
    assert passing(refusing("/srv/admin"), ["admin"], "name") == ["admin"]
    prose = "Copy\nthe app/.env."
    assert passing(refusing(".env"), [prose], "content") == [prose]


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        (
            "C:\\shop\\**",
            ["c:/Shop/a", "C:\\shop\\a\\b", "\\\\?\\C:\\shop\\a", "file:///C:/shop/a"],
            ["C:\\shop\\..\\a", "C:\\shop\\.. \\a", "C:shop\\a", "D:\\shop\\a"],
        ),
        ("C:/shop/*.md", ["C:\\shop\\a.md"], ["C:\\shop\\a\\b.md", "C:\\shop\\a.exe:b.md"]),
        ("*.md", ["a.md", "10:30.md"], ["a\\b.md", "D:a.md", "\\\\host\\a.md"]),
        ("docs\\*", ["docs\\a", "docs/a"], ["docs\\a\\b", "docs\\.."]),
        ("./**", ["a"], ["D:a", "file:/etc/a", "$HOME/a"]),
        ("/srv/**", ["file:///srv/a"], ["file:///srv/%2e%2e/a", "file://host/srv/a"]),
        ("~/notes/*", ["~/notes/a"], ["/home/bo/notes/a"]),
    ],
)
def test_a_granting_glob_holds_under_every_reading_of_a_path(glob, inside, outside):
    assert passing({"allow": glob}, inside + outside, "path") == inside


def test_a_table_of_files_is_judged_by_its_keys_too():
    tables = [{"docs/a": "docs/b"}, {"/etc/a": "docs/b"}]
    assert passing({"allow": "docs/**"}, tables, "files") == tables[:1]
    assert passing(refusing("/etc/**"), tables, "files") == tables[:1]


def test_globs_follow_links(tmp_path, monkeypatch):
    (real := tmp_path / "real").mkdir()
    (tmp_path / "docs").symlink_to(real)
    for name, target in {"out": tmp_path / "other", "in": "a", "key": "a.pem"}.items():
        (real / name).symlink_to(target)
    monkeypatch.chdir(tmp_path)
    for folder in ("docs", f"{tmp_path}/docs"):
        paths = [f"{folder}/{name}" for name in ("a", "in", "out", "out/../a", "key")]
        assert passing({"allow": f"{folder}/**", "deny": "*.pem"}, paths, "path") == paths[:2]


@pytest.mark.parametrize(
    ("globs", "inside", "outside"),
    [
        (
            "git *",
            ["git log -3", "git  status && git diff", "git commit -m 'a; b'", "git log 2>&1"],
            ["git log; reboot", "git log\nreboot", "git log $(reboot)", "git log `id`", "git 'a"],
        ),
        ("git *", ["git log >/dev/null"], ["git log >a", "git log --output=a", "git -c a=b log"]),
        ("git *", [], ["A=1 git log", "git log | sh", "git log &reboot", "", "# git log"]),
        (["git *", "wc *"], ["git log | wc -l"], ["git log | wc -l | sh"]),
        ("find *", ["find . -name a"], ["find . -exec reboot ;", "find . -delete"]),
        ("git log --output=*", ["git log --output=a"], ["git log --output=a --ext-diff"]),
        ("uv run pytest*", ["uv run pytest -q"], ["uv run pytest; id"]),
        ('git commit -m "*"', ['git commit -m "a b"'], ['git commit -m "a"; id ""']),
        ("cat docs/**", ["cat docs/a -n docs/b/c"], ["cat docs/a .env", "cat docs/{..,a}/b"]),
        (
            "curl https://*.example.com/**",
            ["curl https://a.example.com/b"],
            ["curl 'https://evil.example?.example.com/'"],
        ),
        ("make && make test", ["make && make test"], ["make && make test; id"]),
    ],
)
def test_a_granting_glob_must_cover_every_command(globs, inside, outside):
    for name in ("command", "value"):
        assert passing({"allow": globs}, inside + outside, name) == inside


@pytest.mark.parametrize(
    ("entry", "name"),
    [({"name": "runShell"}, "value"), ({"argument": "cmd"}, "cmd"), ({}, "commandLine")],
)
def test_a_name_can_say_that_a_text_is_a_command(entry, name):
    assert passing({"allow": "tool *", **entry}, ["tool a", "tool a; id"], name) == ["tool a"]


def test_other_texts_are_not_parsed():
    assert passing({"allow": "Dear *"}, ["Dear Ann; it's (me)"]) == ["Dear Ann; it's (me)"]
    gate = Guard(policy(refusing("rm *", name="*")))
    assert gate.decide("bash", {"command": "ls", "description": "it's (me"}).execution_allowed
    assert gate.decide("write", {"path": "a", "content": "it's (me"}).execution_allowed
    assert gate.decide("bash", {"command": "ls 'a", "description": "a"}).reason == "forbidden"


def test_quotes_of_another_shell_are_not_trusted():
    lines = ["git log", 'git log "a\\"; reboot; #"']
    assert passing({"name": "PowerShell", "allow": "git *"}, lines, "command") == lines[:1]


@pytest.mark.parametrize(
    ("glob", "caught", "missed"),
    [
        ("rm *", ["ls; rm a", "ls $(rm a)", "r'm' a", "/bin/rm a", "ls 'a"], ["git rm a", "ls >a"]),
        ("rm *", ["sudo rm a", "ls | xargs rm", "sh -c 'ls;rm a'", "A=1 rm a"], ["echo 'rm a'"]),
        ("rm *", ["$A a", "/bin/r? a", "find . -exec rm {} +"], ["sudo ls", "ls $A", "[ -f a ]"]),
        ("rm *", [["rm", "a"], ["sh", "-c", "ls; rm a"]], [["echo", "it's"]]),
        ("git push*", ["git\tpush", "git -C a push", "git $(echo push)"], ["git log push"]),
        ("**/.env", ["cat .env | wc", "wc <a/.env"], ["cat .env.example"]),
    ],
)
def test_a_refusing_glob_may_match_any_command(glob, caught, missed):
    assert passing(refusing(glob), caught + missed, "command") == missed


def test_globs_over_sql():
    inside = ["SELECT 1", " SELECT\n';' FROM t;", "/* a */ SELECT 1 -- b"]
    outside = ["SELECT 1; DROP TABLE t", "SELECT 'a", "SELECT 2 DELETE FROM t"]
    assert passing({"allow": "SELECT *"}, inside + outside, "query") == inside
    writes = ["SELECT 'into' FROM t", "INSERT INTO t VALUES (1)", "SELECT a INTO b FROM t"]
    assert passing({"allow": ["SELECT *", "INSERT *"]}, writes, "query") == writes[:2]
    assert passing({"allow": "SELECT * INTO b *"}, writes, "query") == writes[2:]
    assert passing({"allow": "SELECT * LIMIT 1"}, ["SELECT a FROM t -- LIMIT 1"], "query") == []
    caught = ["SELECT 1; DELETE FROM t", "/**/delete/**/from t", "DELETE\nFROM t"]
    assert passing(refusing("DELETE *"), ["SELECT 'a"], "sql") == []
    caught += ["WITH a AS (DELETE FROM t RETURNING 1) SELECT 1", "EXPLAIN ANALYZE DELETE FROM t"]
    missed = ["SELECT 'DELETE FROM t'", "SELECT deleted FROM t"]
    assert passing(refusing("DELETE *"), caught + missed, "query") == missed


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        (
            "https://*.example.com/**",
            ["https://a.example.com", "https://A.b.example.com:443/c?d=/e#f"],
            [f"https://evil.example{mark}.example.com/" for mark in ("?", "#", "\\", "/", ":1@a")],
        ),
        ("https://*.example.com/**", [], ["http://a.example.com/", "https://a.example.com:1/"]),
        ("https://**.example.com/**", ["https://a.example.com/"], ["https://a/.example.com/"]),
        ("https://example.com**", ["https://example.com/a"], ["https://example.com.evil.example/"]),
        ("https://**", ["https://a.example:1/b/c"], ["http://a.example/"]),
        ("http{,s}://localhost:*/**", ["http://localhost:3/a"], ["http://localhost:@a.example/"]),
        ("https://a.example/*.json", ["https://a.example/b.json"], ["https://a.example/b?.json"]),
        ("https://*/v1/**", ["https://a.example/v1/b"], ["https://a.example/v1/%2e%2e/b"]),
        ("https://a.example/v1/**", ["https://a.example/v1/b%2Fc"], ["https://a.example/v1/../b"]),
        ("https://*.example/s?q=*", ["https://a.example/s?q=b"], ["https://a.example/t?q=b"]),
        ("GET https://*.example/*", ["GET https://a.example/"], ["PUT https://a.example/"]),
    ],
)
def test_a_granting_glob_matches_the_parsed_url(glob, inside, outside):
    assert passing({"allow": glob}, inside + outside, "url") == inside


def test_a_refusing_glob_matches_the_parsed_url():
    hosts = ["a.evil.example", "A.evil.example.:8/", "a@a.evil.example/", "a.%65vil.example/"]
    caught = [
        *(f"https://{each}" for each in hosts),
        "https:a.evil.example",
        "http://a.evil.example/",
        "a.evil.example/b",
    ]
    missed = ["https://good.example/a%2Fb", "https://evil.example.org/", "/a"]
    assert passing(refusing("https://*.evil.example/**"), caught + missed, "url") == missed
    paths = [f"https://a.example/{each}" for each in ("%61dmin", "b/../admin/c", "admin?b", "b")]
    assert passing(refusing("https://a.example/admin/**"), paths, "url") == paths[3:]


def test_an_action_that_allows_beside_allow_globs_is_an_error():
    both = {"action": "allow", "allow": "docs/**"}
    for text in (policy(both), policy(default=both)):
        [problem] = problems(text)
        assert "would also allow" in problem.message
        assert "remove `action`" in problem.hint


EVERY_KIND = ["rm *", "DROP *", "https://*.a.example/**", "C:\\a\\**", "~/.ssh", "*.pem", "7"]
PIECES = [*"/\\:.~%*?[{'\" \n\0;$#@é", "..", "file:", "https://", "C:", "rm ", "DROP ", "//?/"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(text=TEXTS, glob=TEXTS)
def test_any_glob_and_text_get_an_answer(text, glob):
    globs = [*EVERY_KIND, glob]
    entry = {"allow": globs, "deny": globs, "constraints": {"path": {"deny": globs}}}
    try:
        gate = Guard(policy(entry))
    except PolicyError:
        return
    for name in ("path", "command", "query", "url", "value"):
        assert gate.decide("t", {name: text}).reason != "gate_error"


@pytest.mark.parametrize("piece", ["a/", "../", "a:", ". ", "%25", "\\", "'", "/*", "rm a ", "a."])
def test_a_long_text_is_decided_quickly(piece):
    globs = [glob for glob in EVERY_KIND if glob != "DROP *"]  # SQL has its own test of speed.
    gate = Guard(policy({"allow": globs, "deny": globs}))
    started = time.process_time()
    for name in ("path", "command", "url"):
        assert not gate.decide("t", {name: piece * 40_000 + "b"}).execution_allowed
    assert time.process_time() - started < 10


@pytest.mark.parametrize(
    ("glob", "name", "caught"),
    [
        ("*rm -rf*", "text", ["r'm' -rf a; it's", 'it\'s r\\m  -r"f" a']),
        ("rm *", "text", ["it's; then /bin/r''m a", "sudo rm a (", "$(echo rm) a"]),
        ("*DROP TABLE*", "query", ["it's; drop/**/table t", "DROP\n TABLE 't"]),
        ("DELETE *", "query", ["SELECT 1; DELETE FROM t", "SELECT 2 DELETE FROM t"]),
        ("DROP*", "query", ["SELECT 1; DROP TABLE t"]),
    ],
)
def test_prose_is_not_refused_for_being_no_code(glob, name, caught):
    prose = ["it's fine", "see you (maybe)", "Why? No", "$5 each", "don't rm it, or delete it"]
    assert passing(refusing(glob), caught + prose, name) == prose


def test_a_refusing_glob_reads_keys_and_respelt_names():
    assert passing(refusing("prod"), [{"prod": True}, [{"a": {"PROD": 1}}], {"a": 1}]) == [{"a": 1}]
    for name in ("env ", "ｅnv"):
        assert passing(refusing("prod", argument="env"), ["prod", "dev"], name) == ["dev"]


def test_a_star_right_after_a_verb_grants_one_statement_or_command():
    assert passing({"allow": "SELECT*"}, ["SELECT 1", "SELECT 1; DROP TABLE t"]) == ["SELECT 1"]
    assert passing({"allow": "git*"}, ["git log", "git;id", "'git' log"]) == ["git log"]


@pytest.mark.parametrize("start", ["https://a.example", ""])
def test_a_hidden_parent_is_not_granted(start):
    ends = ["a;b", "..;/a", "%2e%2e%3Bb/a", "..%20/a", "../../a.example/v1/a"]
    texts = [f"{start}/v1/{each}" for each in ends]
    assert passing({"allow": f"{start}/v1/**"}, texts, "url") == texts[:1]


def test_globs_read_the_words_beside_a_command():
    gate = Guard(policy({"argument": "command", "allow": "git *", "deny": "git * --force"}))
    lists = [["a"], ["--output=a"], ["--force"]]
    reasons = [gate.decide("t", {"command": "git diff", "args": each}).reason for each in lists]
    assert reasons == ["allowed", "out_of_scope", "forbidden"]
