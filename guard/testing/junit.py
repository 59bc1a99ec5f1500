"""A run's results as JUnit XML, which CI services read."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from guard.common.render import safe


class JUnit:
    def __init__(self) -> None:
        self._suites: dict[str, Element] = {}

    def add(self, file: object, name: str, lines: Sequence[str], kind: str = "failure") -> None:
        """A case, which passed unless it has `lines`. `kind` is failure or error."""
        file = _text(str(file))
        suite = self._suites.setdefault(file, Element("testsuite", name=file))
        case = SubElement(suite, "testcase", classname=file, name=_text(name))
        if lines := [*map(_text, lines)]:
            message = lines[1:2] if kind == "failure" and lines[1:] else lines
            SubElement(case, kind, message=message[0].strip()).text = "\n".join(lines)

    def write(self, path: Path) -> None:
        root = Element("testsuites", name="guard test")
        root.extend(self._suites.values())
        for each in (root, *root):
            for count, tag in {
                "tests": "testcase",
                "failures": "failure",
                "errors": "error",
            }.items():
                each.set(count, str(len(each.findall(f".//{tag}"))))
        indent(root)
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _text(text: str) -> str:
    """XML has no way to write a control character, or these two."""
    return safe(text).translate({0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"})
