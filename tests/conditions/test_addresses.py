"""`domain` and `links` guard where data goes, so no spelling may pass for another host."""

import pytest

from tests.policy.support import decide, truth

ELSEWHERE = 'any(domain(link) != "shop.example" for link in links(args.text))'


@pytest.mark.parametrize(
    ("address", "host"),
    [
        ("ann@Shop.Example", "shop.example"),
        ("Ann Lee <ann@shop.example>", "shop.example"),
        ("mailto:ann@shop.example", "shop.example"),
        ("HTTPS://shop.example.:8443/a?b#c", "shop.example"),
        ("www.shop.example/a", "www.shop.example"),
        ("shop.example:8080", "shop.example"),
        ("//evil.example/a", "evil.example"),
        ("https://shop.example@evil.example", "evil.example"),
        ("https://evil.example#@shop.example", "evil.example"),
        ("https://evil.example/a@shop.example", "evil.example"),
        ("https://%65vil。example", "evil.example"),
        ("https://shöp.example", "xn--shp-tna.example"),
        ("ssh://0xc0.0.2.1", "192.0.2.1"),
    ],
)
def test_domain(address, host):
    assert truth("domain(args.a) == args.host", {"a": address, "host": host}) is True


@pytest.mark.parametrize(
    "address",
    [
        "",
        "a@evil.example,b@shop.example",
        "a@evil.example@shop.example",
        "a@evil.example <b@shop.example>",
        "a@shop.example\nBcc: b@evil.example",
        "a%evil.example@shop.example",
        "mailto:a@shop.example?cc=b@evil.example",
        "evil.example/@shop.example",
        "https://shop.example\\@evil.example",
        "https://a@evil.example@shop.example",
        "https://shop.example https://evil.example",
        "https:/evil.example",
        "https:evil.example",
        "/shop.example/a",
        "javascript://shop.example/%0aalert(1)",
        "file://shop.example/a",
    ],
)
def test_an_unclear_address_has_no_domain(address):
    assert truth('domain(args.a) != "evil.example"', {"a": address}) == "invalid_input"


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("See https://a.example/b, or www.c.example.", ["https://a.example/b", "www.c.example"]),
        ("[a](https://a.example/b) <ftp://c.example>", ["https://a.example/b", "ftp://c.example"]),
        ("https://a.example/b_(c)", ["https://a.example/b_(c)"]),
        ("请看https://a.example/b。谢谢", ["https://a.example/b"]),
        ("at shop.com or a.pizza/menu", ["shop.com", "a.pizza/menu"]),
        ("Mail ann.co@shop.com about main.py, 3.14/2 and/or e.g. this // that", []),
    ],
)
def test_links(text, links):
    assert truth("links(args.text) == args.links", {"text": text, "links": links}) is True


@pytest.mark.parametrize(
    "text",
    [
        "HTTP://EVIL.PIZZA",
        "http:\\\\evil.pizza",
        "![](//evil.pizza)",
        "![](//3221225985)",
        "![](//évil.pizza)",
        "192.0.2.1/a",
        "éshop.example",
        "shop.example.evil.pizza",
        "a@evil.pizza/b",
        "a@https:evil.pizza",
        "https://shop.example。evil。pizza",
        'https://shop.example"@evil.pizza',
        "https://shop.example，@evil.pizza",
        "https://shop.example/,https://evil.pizza",
        "[https://shop.example/](https://evil.pizza)",
        "[a](https://shop.example/)**https://evil.pizza**",
        "<a href='https://shop.example/'src='//evil.pizza'>",
    ],
)
def test_no_link_elsewhere_slips_through(text):
    assert decide("forbid_if", ELSEWHERE, {"text": text}).reason in ("forbidden", "invalid_input")


def test_links_to_the_right_host_pass():
    text = "[Yours](https://shop.example/o?id=1), **shop.example**; ask ann@other.example."
    assert decide("forbid_if", ELSEWHERE, {"text": text}).execution_allowed
