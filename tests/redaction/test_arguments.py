"""What is taken out of a call's arguments, by default and by `redact`."""

import time
from copy import deepcopy
from json import dumps
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard.redaction.arguments import split
from guard.redaction.names import DEFAULT_ENDINGS, DEFAULT_NAMES, DEFAULT_SUFFIXES, SecretNames
from guard.redaction.withheld import listed

S, M = "zq9-Xv77wk", "[redacted]"


def shown(arguments, *redact, reveal=()):
    names, before = SecretNames(frozenset(redact), frozenset(reveal)), deepcopy(arguments)
    first, again = split(arguments, names), split(arguments, names)
    assert (first, arguments) == (again, before)
    return first.shown


@pytest.mark.parametrize(
    "name",
    [
        *("password", "PASSWORD", " Password", "ｐａｓｓｗｏｒｄ", "pass\u200bword", "PGPASSWORD"),
        *("API-Key", "apiKey", "X-Api-Key", "OPENAI_API_KEY", "client_secret", "accessToken"),
        *("Authorization", "Proxy-Authorization", "Cookie", "user[password]", "db.password"),
        *("passwords", "api_keys", "cookies", "password_confirmation", "password2", "SecretString"),
    ],
)
def test_a_default_name_is_left_out_at_any_depth(name):
    assert shown({name: S, "a": [{"b": {name: S, "c": 1}}]}) == {"a": [{"b": {"c": 1}}]}


@pytest.mark.parametrize(
    "arguments",
    [
        {"page_token": S, "max_tokens": 5, "token": "USDC", "key": S, "idempotency_key": S},
        {"secret_id": S, "password_hint": S, "prior_authorization": S, "secretary": S},
        {"max_secrets": 5, "cookies": 12, "fortune_cookies": S, "secret_names": [S]},
        {"text": '{"a":1,\n"b": "password"}', "link": "see https://ann@x.example:8/?a=b"},
        {"command": "curl https://a:$(id)@x.example https://x.example/?api_key=`id`"},
        {"reset_password": True, "api_key": None, "password": "", "secret": []},
        {"body": "Password: see above", "text": "password=x", "fields": ["password", "email"]},
        {"url": "https://x.example/a@b?page=2", "headers": ["Accept: */*", "Host: x"]},
        {"tags": [{"name": "team", "value": "password"}], "data": '{"user": "ann"}'},
    ],
)
def test_harmless_arguments_are_untouched(arguments):
    assert split(arguments, SecretNames()) == (arguments, {}, [])


@pytest.mark.parametrize(
    ("name", "value", "left"),
    [
        ("headers", [{"name": "Authorization", "value": S}], [{"name": "Authorization"}]),
        ("tags", [{"Key": "api-key", "Value": S}], [{"Key": "api-key"}]),
        ("headers", [["Cookie", S], ["Accept", "a"]], [["Cookie", M], ["Accept", "a"]]),
        ("headers", [f"X-API-Key: {S}", "Accept: a"], [f"X-API-Key: {M}", "Accept: a"]),
        ("headers", f"A: b\r\nauthorization:{S}\r\nC: d", f"A: b\r\nauthorization:{M}\r\nC: d"),
        ("env", ["db_password=password"], [f"db_password={M}"]),
        ("env", [f"DB_PASSWORD={S}"], [f"DB_PASSWORD={M}"]),
        (
            "url",
            f"https://x.example/?a=1&api%5Fkey={S}#b",
            f"https://x.example/?a=1&api%5Fkey={M}#b",
        ),
        ("dsn", f"postgresql://ann:{S}@db/shop", f"postgresql://ann:{M}@db/shop"),
        ("body", f'{{"a": "b", "password": "\\"{S}"}}', f'{{"a": "b", "password": "{M}"}}'),
        ("body", f"client_secret={S}&a=b", f"client_secret={M}&a=b"),
        ("headers", f'{{"Authorization": "Bearer {S}"}}', f'{{"Authorization": "{M}"}}'),
        ("headers", f'[["Cookie", "{S}"]]', f'[["Cookie", "{M}"]]'),
        ("headers", f'{{"Cookie": "{S}", "Cookie": "b"}}', f'{{"Cookie": "{M}", "Cookie": "{M}"}}'),
        ("text", f' {{"n": 1.5, "api_keys": ["{S}"]}}', f'{{"n": 1.5, "api_keys": "{M}"}}'),
        ("text", '{"pass\\u0077ord": 1234}', f'{{"password": "{M}"}}'),
        ("text", dumps([dumps({"secret": S})]), dumps([dumps({"secret": M})])),
        ("text", f'{{"password": "{S}', f'{{"password": "{M}'),
        ("text", str({"secret": S, "a": "b"}), str({"secret": M, "a": "b"})),
        ("connection_string", f"postgres://u:{S}@h/d", f"postgres://u:{M}@h/d"),
        ("connectionString", f"Server=h;Pwd={{a;{S}}};Uid=u", f"Server=h;Pwd={M};Uid=u"),
        ("conninfo", f"host=h password='a {S}' user=u", f"host=h password={M} user=u"),
        ("dsn", f"u:{S}@tcp(h)/d", f"u:{M}@tcp(h)/d"),
        ("database", f"redis://:$({S}@h", f"redis://:{M}@h"),
        ("env", [f"DATABASE=mysql://u:{S}@h"], [f"DATABASE=mysql://u:{M}@h"]),
        ("command", f"git clone https://u:{S}@h/r; ls", f"git clone https://u:{M}@h/r; ls"),
        ("command", f"curl http://h/?a=1&api_key={S}&id", f"curl http://h/?a=1&api_key={M}&id"),
    ],
)
def test_a_secret_with_no_key_of_its_own(name, value, left):
    assert shown({name: value}) == {name: left}


ORDER = {"card": 1, "items": [{"Card": 2, "n": 3}], "bank": {"card": 4, "userId": 5}, "paid": 6}


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("CARD", ["bank.card", "card", "items[0].Card"]),
        ("items[*].card", ["items[0].Card"]),
        ("items.card", ["items[0].Card"]),
        ("$.bank.card", ["bank.card"]),
        ("args.bank['card']", ["bank.card"]),
        ("items[*]", ["items"]),
        ("bank.*", ["bank.card", "bank.userId"]),
        ("*.card", ["bank.card", "items[0].Card"]),
        ("bank.**.user_id", ["bank.userId"]),
        ("*_id", ["bank.userId"]),
        ("{n,paid}", ["items[0].n", "paid"]),
        ("shop.card", []),
    ],
)
def test_paths_and_globs(pattern, paths):
    assert listed(split(ORDER, SecretNames(frozenset([pattern]))).withheld) == paths


def test_a_name_with_a_dot_and_a_path_into_lines():
    assert shown({"a.b": S, "c": 1}, "a.b") == {"c": 1}
    assert shown({"meta": f"Pin: {S}\nA: b"}, "meta.pin") == {"meta": f"Pin: {M}\nA: b"}


def test_reveal_shows_a_default_name_but_not_a_listed_one():
    arguments = {"secret": "db", "a": {"secret": "x", "password": "y"}}
    assert shown(arguments, reveal=["secret"]) == {"secret": "db", "a": {"secret": "x"}}
    assert shown(arguments, reveal=["a.secret"]) == {"a": {"secret": "x"}}
    assert shown(arguments, "secret", reveal=["*"]) == {"a": {"password": "y"}}


@pytest.mark.parametrize(
    ("secret", "other", "left"),
    [
        (S, [f"mysql -p{S} shop", S], [f"mysql -p{M} shop", M]),
        (S, {S: 1, "b": 2}, {f"{M} 0": 1, "b": 2}),
        (f"Bearer {S}", f"try {S}", f"try {M}"),
        ("p@ss word", "x=p%40ss+word", f"x={M}"),
        ("4321", "PIN 4321, order 543210", f"PIN {M}, order 543210"),
        (4111222233334444, [4111222233334444, "4111222233334444"], [M, M]),
        ("2027", ["2027-01-01", 2027], ["2027-01-01", 2027]),
        ("123", "123", "123"),
        ({"number": S, "brand": "visa"}, f"visa {S}", f"visa {M}"),
        ("redacted", "redacted", M),
    ],
)
def test_a_copy_is_masked(secret, other, left):
    assert shown({"password": secret, "other": other}) == {"other": left}


def test_many_secrets_take_linear_time():
    items = [{"password": f"{S}{n}", "note": f"was {S}{n + 1}"} for n in range(20_000)]
    started = time.process_time()
    left = split({"items": items}, SecretNames()).shown["items"]
    assert time.process_time() - started < 5
    assert left[:-1] == [{"note": f"was {M}"}] * 19_999


@pytest.mark.parametrize("name", ["text", "headers", "url", "dsn", "body"])
def test_long_texts_take_linear_time(name):
    started = time.process_time()
    for piece in ("://", "://a:", "a='", "a={", 'a="', "a= ", " ", "[", '"a', "{'a':'", "&a", "a:"):
        for start in ("", "{", "a://", "a=b"):
            assert split({name: start + piece * 20_000 + " :@="}, SecretNames()).shown[name]
    assert time.process_time() - started < 5


def test_a_key_that_was_harmless_once_is_still_looked_into():
    names = SecretNames()
    for name, value in [
        ("url", f"https://u:{S}@h"),
        ("headers", f"Cookie: {S}"),
        ("headers", f'["Cookie", "{S}"]'),
        ("headers", ["Cookie", S]),
        ("headers", {"Cookie": S}),
        ("body", f"secret={S}"),
        ("text", f'{{"secret": "{S}"}}'),
    ]:
        assert not split({name: "https://h"}, names).withheld
        assert S not in str(split({name: value}, names).shown)


KEYS = st.sampled_from(["a", "Password", "headers", "url", "body", "name", "value", S])
TEXTS = st.sampled_from([S, f"x {S}", "Cookie", f"Cookie: {S}", f"?api_key={S}", "", 7, None])
DATA = st.recursive(TEXTS, lambda each: st.lists(each) | st.dictionaries(KEYS, each), max_leaves=8)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(DATA)
def test_no_shape_keeps_a_secret(data):
    assert S not in str(split({"password": S, "data": data}, SecretNames())[:2])


def test_the_manual_lists_every_default_name():
    page = (Path(__file__).parents[2] / "docs/redaction.md").read_text()
    names = DEFAULT_ENDINGS + DEFAULT_NAMES + DEFAULT_SUFFIXES
    assert [name for name in names if f"`{name}`" not in page] == []
