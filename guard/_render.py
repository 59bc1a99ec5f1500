"""A proof as a tree for terminals, or as a Mermaid graph. Users' text stays text in both."""

import json
import re

# Controls, invisible and direction-changing marks, line separators, surrogates and tag characters.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff"
    r"\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)


def safe(text: str) -> str:
    """Text as one line that can't move a terminal's cursor, reorder itself or hide a part.

    The escapes are JSON's, so compact JSON keeps its meaning.
    """
    return _UNSAFE.sub(lambda found: json.dumps(found[0]).strip('"'), text)
