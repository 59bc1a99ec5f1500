"""Hosts and links in text, read as a browser or a mail server would read them."""

import re

import re2

from guard._spelling import brief
from guard.conditions.values import Unusable

_MAILBOX = re.compile(r"[^\s@<>,;:\"()\[\]\\%!]{1,64}@([^\s@<>,;:\"()\[\]\\/?#%]{1,255})")
_NAMED_MAILBOX = re.compile(r"[^@<>,;:()\[\]\\\r\n]{0,200}<([^<>]{1,320})>")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]{0,30}://", re.I)
_HOST_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\]")

# Chat and mail clients link a bare domain, so one counts if a path follows or it ends in one of
# these. The list leaves out endings that are more often a file's, such as .py, .md and .zip.
_ENDINGS = (
    "com|org|net|edu|gov|int|info|biz|io|ai|app|dev|co|me|xyz|top|site|online|shop|link|click|ly"
    "|tv|cc|gg|to|us|uk|de|fr|nl|ch|eu|ru|cn|jp|kr|in|br|au|ca|it|es|se|example"
)
_REST = r"[^\s<>\"`\x{3000}-\x{303f}\x{ff01}-\x{ff0f}\x{ff1a}-\x{ff1f}]"
_LINK = re2.compile(
    rf"(?i)(?:[a-z][a-z0-9+-]*://|https?:[/\\]*|//[a-z0-9-]+\.|www\.){_REST}+"
    r"|(?P<mailbox>[a-z0-9._+-]+@[a-z0-9.-]+)"
    rf"|(?:[a-z0-9-]+\.)+[a-z]{{2,}}(?::[0-9]+)?/{_REST}*"
    rf"|(?:[a-z0-9-]+\.)+(?:{_ENDINGS})(?:\.[a-z0-9-]+)*\b(?:[:?#]{_REST}*)?"
)
_NEXT_LINK = re.compile(r"\]\(|[,;|')\]](?=[(\[]?(?:https?:|www\.))", re.I)


def domain(address: str) -> str:
    """The host of one URL or one mail address, in lower case."""
    from ada_url import URL

    address = address.strip()
    if named := _NAMED_MAILBOX.fullmatch(address):
        address = named[1]
    if _SCHEME.match(address):
        url = address
    elif mailbox := _MAILBOX.fullmatch(address.removeprefix("mailto:")):
        # To a browser, `evil.example/@shop.example` is a link to its first host.
        url = "" if re.search("[/?#]", address) else f"http://{mailbox[1]}"
    else:
        url = "" if "@" in address else f"http://{address}"
    try:
        # Parsers disagree on where the host ends in a URL with these.
        host = "" if re.search(r"[\s\\\x00-\x1f]", url) else URL(url).hostname
    except ValueError:
        host = ""
    host = host.lower().removesuffix(".")
    if not _HOST_NAME.fullmatch(host):
        raise Unusable(f"{brief(address)} is not one URL or one mail address")
    return host


def links(text: str) -> list[str]:
    """The links in a text, in order, without the punctuation around them."""
    found = []
    for match in _LINK.finditer(_NEXT_LINK.sub(" ", text)):
        if not match["mailbox"]:
            link = match[0].rstrip(".,;:!?'*_]}")
            found.append(link if "(" in link else link.rstrip(".,;:!?'*_]})"))
    return found
