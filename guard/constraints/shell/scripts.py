"""Tells whether a sed or awk script runs a command or writes a file.

What can't be read is taken to run a command.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from guard.constraints.shell.programs import COMMAND, FILE

_BRACKET = r"\[\^?+\]?+(?:\[:[a-z]+:\]|(?!\[[:.=])[^\]\n])*+\]"
_SED_GAP = re.compile(r"[\s;]*+")
_SED_LINE_NUMBER = re.compile(r"[ \t]*+(?:[0-9$+~]++[ \t]*+)?")
_SED_ADDRESS_END = re.compile(r"[IM \t]*+")
_SED_NEGATION = re.compile(r"[! \t]*+")
_SED_PLAIN = re.compile(
    r"""[{}=dDgGhHnNpPxzF] | [lqQ][ \t]*+[0-9]*+ | [\#rR][^\n]*+ | [aic](?:[^\\\n]|\\.?)*+
      | (?P<label>[:btT])[ \t]*+[\w.-]*+(?=[ \t}]*+(?:[;\n]|\Z))""",
    re.X | re.S,
)
_SED_FLAGS = re.compile(r"[gpiImMe0-9 \t]*+")
_SED_WRITE = re.compile(r"[wW][ \t]*+([^\n]*+)")

_AWK_TOKEN = re.compile(
    r"""[ \t]++ | \\\n | \#[^\n]*+ | "(?:[^"\\\n]|\\.)*+" | [A-Za-z_]\w*+ | [0-9.]++
      | \|\| | \+\+ | -- | >> | [^"]""",
    re.X | re.A,
)
# Awks disagree on whether a slash in brackets ends the expression.
_AWK_REGEX = re.compile(
    r"/(?:[^/\\\[\n]|\\.|\[\^?+\]?+(?:\[:[a-z]+:\]|\\[^\]\n]|[^\]\[/\\\n])*+\])*+/"
)
_AWK_CONTINUES = ",&|?:+-*%^=<!~\\\r\n"
_AWK_TARGET = re.compile(r'[ \t]*+"([^"\\]*+)"[ \t]*+(?:[;}\n]|\Z)')
_AWK_BEFORE_REGEX = re.compile(r"[-\n{}(\[,;!~&=<>?:+*%^]|\|\||print|printf|return|else|do")
_AWK_BEFORE_DIVISION = re.compile(
    r'(?!\w*(?:length|getline|case|exit|delete|default)\Z|in\Z)[\w."\]].*', re.S | re.A
)


def sed_effects(script: str, sinks: Sequence[str], *, or_reads: bool = False) -> set[str]:
    """With `or_reads`, a file that it reads counts as one that it writes does."""
    found: set[str] = set()
    at: int | None = 0
    # BSD's labels run to the end of the line, so a continued line may be a command there.
    continues = "\\\n" in script
    while at is not None and (at := _skip(_SED_GAP, script, at)) < len(script):
        at = _sed_address(script, at)
        if at is not None and script.startswith(",", at):
            at = _sed_address(script, at + 1)
        if at is None:
            break
        at = _skip(_SED_NEGATION, script, at)
        if plain := _SED_PLAIN.match(script, at):
            found |= {FILE} if or_reads and script[at] in "rR" else set()
            at = None if plain["label"] and continues else plain.end()
        elif write := _SED_WRITE.match(script, at):
            found |= set() if write[1] in sinks else {FILE}
            at = write.end()
        elif script.startswith(("s", "y"), at):
            delimiter = script[at + 1 : at + 2]
            at = _sed_part(script, at + 2, delimiter, is_regex=script[at] == "s")
            at = at and _sed_part(script, at, delimiter, is_regex=False)
            if at is not None:
                flags, at = at, _skip(_SED_FLAGS, script, at)
                found |= {COMMAND} if "e" in script[flags:at] else set()
        else:
            at = None
    return found | {COMMAND} if at is None else found


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _sed_address(script: str, start: int) -> int | None:
    at = _skip(_SED_LINE_NUMBER, script, start)
    if not script.startswith(("/", "\\"), at):
        return at
    at += script[at] == "\\"
    end = _sed_part(script, at + 1, script[at : at + 1], is_regex=True)
    return end and _skip(_SED_ADDRESS_END, script, end)


def _sed_part(script: str, at: int, delimiter: str, *, is_regex: bool) -> int | None:
    """Where an expression or a replacement ends, after its delimiter."""
    if not " " <= delimiter <= "~" or delimiter in "\\[]":
        return None
    found = _sed_part_pattern(delimiter, is_regex).match(script, at)
    return found.end() if found else None


@lru_cache(maxsize=256)
def _sed_part_pattern(delimiter: str, is_regex: bool) -> re.Pattern[str]:
    end = re.escape(delimiter)
    plain = rf"{_BRACKET}|[^{end}\\\n\[]" if is_regex else rf"[^{end}\\\n]"
    return re.compile(rf"(?:\\.|{plain})*+{end}", re.S)


def awk_effects(script: str, sinks: Sequence[str]) -> set[str]:
    found: set[str] = set()
    at, depth, previous, in_print = 0, 0, "\n", False
    while match := _AWK_TOKEN.match(script, at):
        token = match[0]
        if token == "/" and _AWK_BEFORE_REGEX.fullmatch(previous):
            if not (match := _AWK_REGEX.match(script, at)):
                break
            token = "//"
        elif token == "/" and not _AWK_BEFORE_DIVISION.fullmatch(previous):
            break
        at = match.end()
        if token[0] in " \t#" or token == "\\\n":
            continue
        if token in ("|", "@") or token.endswith("system"):
            found.add(COMMAND)
        elif token.endswith(("print", "printf")):
            in_print, depth = True, 0
        elif token in (";", "}") or (token == "\n" and previous[-1] not in _AWK_CONTINUES):
            in_print = in_print and depth > 0
        elif token in (">", ">>") and in_print and depth <= 0:
            target = _AWK_TARGET.match(script, at)
            found |= set() if target and target[1] in sinks else {FILE}
        depth += (token == "(") - (token == ")")
        previous = token
    # From a slash that may divide or start an expression, nothing is known to be in a string.
    rest = script[at:].replace("\\\n", "")
    if re.search(r"system|@|\|", rest.replace("||", "")):
        found.add(COMMAND)
    if ">" in (rest if in_print else rest.partition("print")[2]):
        found.add(FILE)
    return found
