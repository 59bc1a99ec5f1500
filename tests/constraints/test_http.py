"""These URLs are inputs to classify. Nothing here requests them."""

import pytest

from guard.constraints.http import HttpConstraint

POLICY = {
    "methods": "get",
    "schemes": "https",
    "hosts": ["API.example.com", "*.internal.example", "bücher.example", "[2001:db8::1]"],
    "path_prefixes": ["/v1/", "/docs", "/说明/"],
}
API = "https://api.example.com"


def rules(arguments, **keys):
    violations = HttpConstraint.model_validate(POLICY | keys).violations(arguments)
    return " ".join(violation.rule for violation in violations)


def broken(url, **keys):
    return rules({"method": "GET", "url": url}, **keys)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"{API}/v1/a/../b/./c", ""),
        (f"{API}/v1/a%20b/c d/100%/x..y/..z;a=1", ""),
        (f"{API}/v1/a?next=https%3A%2F%2Fother.test%2F..%2F&q=a\\b#/../x", ""),
        (f"{API}/v1/fetch/https://other.test/a", ""),
        (f" {API}./v1/\n", ""),
        (f"{API}/docs", ""),
        (f"{API}/docs/a", ""),
        (f"{API}/%e8%af%b4%e6%98%8e/a", ""),
        ("https://a.b.c.internal.example/v1/", ""),
        ("https://BÜCHER.example/v1/", ""),
        ("https://xn--bcher-kva.example/v1/", ""),
        ("https://[2001:db8:0::1]:443/v1/", ""),
        ("https://internal.example/v1/", "hosts"),
        ("https://a.api.example.com/v1/", "hosts"),
        ("https://a.internal.example.other.test/v1/", "hosts"),
        ("https://аpi.example.com/v1/", "hosts"),
        ("https://other.test?.internal.example/v1/", "hosts path_prefixes"),
        (f"{API}/docs2", "path_prefixes"),
        (f"{API}/V1/", "path_prefixes"),
        (f"{API}/v1/..", "path_prefixes"),
        (f"{API}/v1/.%2E/admin", "path_prefixes"),
        (f"{API}//v1/", "path_prefixes"),
        (f"{API}/admin?/v1/", "path_prefixes"),
        (f"{API}:80/v1/", "ports"),
        (f"{API}:0/v1/", "ports"),
        ("ftp://api.example.com/v1/", "schemes"),
    ],
)
def test_each_part_of_a_url_is_checked(url, expected):
    assert broken(url) == expected


@pytest.mark.parametrize(
    "url",
    [
        *(f"https://{user}@api.example.com/v1/" for user in ("ann", "ann:secret", "")),
        *(f"{API}/v1/a{slash}b" for slash in ("%2f", "%2F", "%5c", "\\", "%252f", "%00")),
        *(f"{API}/v1/{up}/admin" for up in ("..;", "%252e%252e", "/..", "..%20", ".\t.")),
        f"{API}\\@other.test/v1/",
        f"{API}\\.other.test/v1/",
        f"{API}/v1/\r\nHost: other.test",
        f"{API}:99999/v1/",
        *("https:api.example.com/v1/", "https:///api.example.com/v1/", "//api.example.com/v1/"),
        *("api.example.com/v1/", "/v1/", "file:///v1/", "", "https://api%2eexample.com/v1/"),
        *("https://.internal.example/v1/", "https://{a,b}.internal.example/v1/"),
        *("https://api。example.com/v1/", "https://0xc0.0.2.1/v1/"),
    ],
    ids=ascii,
)
def test_urls_that_clients_read_differently_are_refused(url):
    assert broken(url) == "syntax"


def test_listed_ports_replace_the_default():
    assert broken(f"{API}:8443/v1/", ports=8443) == ""
    assert broken(f"{API}/v1/", ports=8443) == "ports"
    assert broken(f"{API}/v1/", ports=[443, 8443]) == ""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"url": f"{API}/v1/", "method": "gEt"}, ""),
        ({"endpoint": f"{API}/v1/", "method": "GET"}, ""),
        ({"text": f"get {API}/v1/"}, ""),
        ({"text": f"GET {API}/v1/ HTTP/1.1"}, ""),
        ({"text": f"POST {API}/v1/"}, "methods"),
        ({"text": f"GET {API}/v1/", "method": "POST"}, "methods"),
        ({"url": f"{API}/v1/", "method": "GET", "Method": "POST"}, "methods"),
        ({"url": f"{API}/v1/"}, "argument"),
        ({"url": f"{API}/v1/", "method": None}, "argument"),
    ],
)
def test_the_method_comes_from_its_argument_or_the_text(arguments, expected):
    assert rules(arguments) == expected


def test_no_method_is_needed_without_methods():
    assert rules({"url": f"{API}/v1/"}, methods=None) == ""


SHAPES = [
    lambda name, value: {"headers": {name: value}},
    lambda name, value: {"extraHeaders": {name.upper(): [value]}},
    lambda name, value: {"headers": [{"name": name, "value": value}]},
    lambda name, value: {"headers": [["Accept", "*/*"], [name, value]]},
    lambda name, value: {"headers": ["Accept", "*/*", name, value]},
    lambda name, value: {"header": [f"{name}: {value}"]},
    lambda name, value: {"headers": f"Accept: */*\r\n{name}:{value}"},
    lambda name, value: {"headers": f'{{"{name}": "{value}"}}'},
    lambda name, value: {"headers": {"Accept": f"*/*\r\n{name}: {value}"}},
    lambda name, value: {"options": {"headers": {name.replace("-", "_"): value}}},
]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("name", "good", "bad", "rule"),
    [
        ("Host", "API.example.com:443", "admin.example", "hosts"),
        (":authority", "api.example.com", "api.example.com@admin.example", "hosts"),
        ("X-Forwarded-Host", "a.internal.example", "api.example.com, admin.example", "hosts"),
        ("Forwarded", "for=192.0.2.1", "for=192.0.2.1;host=admin.example", "hosts"),
        ("X-HTTP-Method-Override", "get", "DELETE", "methods"),
        (":method", "GET", "PUT", "methods"),
        ("X-Original-URL", "/v1/a", "/v1/../admin", "path_prefixes"),
        ("X-Rewrite-URL", f"{API}/v1/a", "https://admin.example/v1/a", "hosts"),
    ],
)
def test_a_header_that_replaces_part_of_the_request_counts(shape, name, good, bad, rule):
    request = {"method": "GET", "url": f"{API}/v1/a"}
    assert rules(request | shape(name, good)) == ""
    assert rules(request | shape(name, bad)) == rule
    assert rules(request | shape(name, bad), **{rule: None}) == ""


@pytest.mark.parametrize(
    "more",
    [
        {"url": f"{API}/v1/a?b=1&%5Fmethod=DELETE"},
        {"params": {"_method": "DELETE"}},
        {"data": [["_method", "DELETE"]]},
        {"body": "a=1&_method=delete"},
        {"body": '{"_method": "DELETE", "_method": "GET"}'},
        {"body": '--a\r\nContent-Disposition: form-data; name="_method"\r\n\r\nDELETE\r\n--a--'},
        {"_method": "DELETE"},
    ],
)
def test_a_field_that_replaces_the_method_counts(more):
    assert rules({"method": "GET", "url": f"{API}/v1/a"} | more) == "methods"


def test_ordinary_headers_and_data_pass():
    headers = {"Accept": "*/*", "Referer": "https://other.example/", "X-Count": 3, "Host": None}
    body = {"host": "db.example", "method": "card", "path": "/a", "payment_method": "card"}
    url = f"{API}/v1/a?method=card&payment_method=card"
    assert rules({"method": "GET", "url": url, "headers": headers, "json": body}) == ""
