"""Hosts and links in text, read as a browser or a mail server would read them."""

import re
from collections.abc import Iterator

import re2

from guard.common.errors import LimitError
from guard.common.patterns import compiled_on_use
from guard.common.wording import brief
from guard.conditions import nodes
from guard.conditions.values import Unusable

_MOST_LINKS = 10_000
_MAILBOX = compiled_on_use(r"[^\s@<>,;:\"()\[\]\\%!]{1,64}@([^\s@<>,;:\"()\[\]\\/?#%]{1,255})")
_NAMED_MAILBOX = compiled_on_use(r"[^@<>,;:()\[\]\\\r\n]{0,200}<([^<>]{1,320})>")
_QUOTED_NAME = compiled_on_use(r'\A\s*"[^"@<>\\\r\n]{0,200}" *(?=<)')
_SCHEME = compiled_on_use(r"[a-z][a-z0-9+.-]{0,30}://", re.I)
# `https:/evil.example` is a link to a browser, and must not be read as the host `https`.
_BARE_HOST = compiled_on_use(
    r"(?!(?:https?|wss?|ftp):)(?://)?(?:\[[^\]]+\]|[^/:?#]+)(?::[0-9]+)?(?:[/?#]|$)", re.I
)
# What follows these schemes is run or read on the spot, whatever host it names.
_HOSTLESS = ("javascript:", "vbscript:", "data:", "file:")
_RECIPIENT = compiled_on_use(
    r"(?i)\A(?:reply_?)?(?:to|b?cc)(?:\Z|_)|mail(?!.*(?:url|link))|recipient|addressee|attendee"
    r"|participant|invitee|guest"
)
_TWO_USERS = compiled_on_use(r"[^/]*/+[^/?#@]*@[^/?#@]*@")
_HOST_NAME = compiled_on_use(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\]")

# Chat and mail clients link a bare domain, so one counts if a path follows or it ends in one of
# these. The list leaves out endings that are more often a file's, such as .py, .md and .zip.
_ENDINGS = (
    "com|org|net|edu|gov|int|info|biz|io|ai|app|dev|co|me|xyz|top|site|online|shop|link|click|ly"
    "|tv|cc|gg|to|us|uk|de|fr|nl|ch|eu|ru|cn|jp|kr|in|br|au|ca|it|es|se|example"
)
_REST = r"[^\s<>\"`\x{3000}-\x{303f}\x{ff01}-\x{ff0f}\x{ff1a}-\x{ff1f}]"
# A browser reads the ideographic and full-width full stops as dots.
_TAIL = rf"(?:{_REST}|[\x{{3002}}\x{{ff0e}}][a-z0-9])"
# Scripts written without spaces are left out: a link may follow their letters directly.
_LABEL = r"[a-z0-9\x{ad}\x{c0}-\x{52f}\x{1e00}-\x{1fff}\x{200b}-\x{200d}-]+"
_LINK = compiled_on_use(
    rf"(?i)(?:[a-z][a-z0-9+-]*://|https?:[/\\]*|//(?:[0-9\[]|{_LABEL}[.%])|www\.){_TAIL}+"
    # Unbounded, the name would be scanned to its end again for each link in `a.com+a.com+…`.
    rf"|[a-z0-9._+-]{{1,64}}@[a-z0-9.-]+(?:[:/]{_TAIL}+|(?P<mailbox>))"
    rf"|(?:{_LABEL}\.)+(?:{_LABEL}[a-z]|[0-9]+\.[0-9]+\.[0-9]+)(?::[0-9]+)?/{_TAIL}*"
    rf"|(?:{_LABEL}\.)+(?:{_ENDINGS})(?:\.{_LABEL})*\b(?:[:?#]{_TAIL}*)?",
    by=re2.compile,
)
# Before an @, even the marks that usually end a link may be a part of it.
_LINK_WITH_USER = compiled_on_use(rf"(?i)https?:[/\\]*[^\s/?#<>]*@{_TAIL}+", by=re2.compile)
_MARKUP = compiled_on_use(r"[)\]'|*]")
_NEXT_LINK = compiled_on_use(r"\]\(|[,;|')\]](?=[(\[]?(?:https?:|www\.))", re.I)


def without_name(address: str) -> str:
    """`"Lind, Bo" <bo@shop.example>` is one address, whatever punctuation the quotes hold."""
    return _QUOTED_NAME.sub("", address)


def domain(address: str) -> str:
    """The host of one URL or one mail address, in lower case."""
    from ada_url import URL

    address = address.strip()
    if named := _NAMED_MAILBOX.fullmatch(address):
        address = named[1]
    if _SCHEME.match(address):
        is_unclear = address.lower().startswith(_HOSTLESS) or _TWO_USERS.match(address)
        # Only under a web scheme is a host normalised, so that 0x7f.1 is 127.0.0.1.
        url = "" if is_unclear else f"http://{address.partition('://')[2]}"
    elif mailbox := _MAILBOX.fullmatch(address.removeprefix("mailto:")):
        # To a browser, `evil.example/@shop.example` is a link to its first host.
        url = "" if re.search("[/?#]", address) else f"http://{mailbox[1]}"
    else:
        url = f"http://{address}" if "@" not in address and _BARE_HOST.match(address) else ""
    try:
        # Parsers disagree on where the host ends in a URL with these.
        host = "" if re.search(r"[\s\\\x00-\x1f]", url) else URL(url).hostname
    except ValueError:
        host = ""
    host = host.lower().removesuffix(".")
    if not _HOST_NAME.fullmatch(host):
        raise Unusable(f"{brief(address)} is not one URL or one mail address")
    return host


def mail_domain(address: str) -> str:
    """A mailer would send `https://shop.example/@evil.example` to the second host."""
    host = domain(address)
    if "@" in address and "://" in address:
        raise Unusable(f"{brief(address)} is a URL, and not one mail address")
    return host


def is_recipient(source: nodes.Node) -> bool:
    """Whether a value comes from a field that is named as mail addresses are."""
    parts = list(nodes.descendants(source))
    names = (e.value for e in parts if isinstance(e, nodes.Constant) and type(e.value) is str)
    has_links = any(isinstance(e, nodes.Function) and e.name == "links" for e in parts)
    return not has_links and any(map(_RECIPIENT.search, names))


def links(text: str) -> list[str]:
    """The links in a text, in order, without the punctuation around them."""
    found = []
    for link in _links_in(_NEXT_LINK.sub(" ", text)):
        found.append(link)
        # Markup may end a link early, and another may start in what is left.
        if mark := _MARKUP.search(link):
            found += _links_in(_MARKUP.sub(" ", link[mark.end() :]))
        if len(found) > _MOST_LINKS:
            raise LimitError(f"a text has more than {_MOST_LINKS} links")
    if "@" in text:
        seen = set(found)
        with_user = (_trimmed(match[0]) for match in _LINK_WITH_USER.finditer(text))
        found += [link for link in with_user if link not in seen]
    return found


def _links_in(text: str) -> Iterator[str]:
    return (_trimmed(match[0]) for match in _LINK.finditer(text) if match["mailbox"] is None)


def _trimmed(link: str) -> str:
    return link.rstrip(".,;:!?'*_]}" if "(" in link else ".,;:!?'*_]})")
