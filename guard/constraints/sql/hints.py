"""Drops the clauses that only say how to run a query or how to print its result.

They name no table and call nothing, though they look as if they did, and sqlglot knows only some.
"""

import re

from guard.constraints.sql.names import words
from guard.constraints.sql.source import Source

READ_HINTS = words("""
    nolock readuncommitted readcommitted readpast nowait noexpand forcescan forceseek snapshot
    rowlock paglock
""")
LOCK_HINTS = words("""
    holdlock readcommittedlock repeatableread serializable tablock tablockx updlock xlock
""")

_NAMES = r"\(\s*+[\w']++(?:\s*+,\s*+[\w']++)*+\s*+\)"
_TABLE_HINT = rf"(?:(?:{'|'.join(sorted(READ_HINTS))})\b|index\s*+(?:{_NAMES}|=\s*+[\w']++))"
_DIRECTIVE = r"""(?:
    (?:auto|path|raw|explicit|root|xmlschema) (?:\s*+\(\s*+n?'_*+'\s*+\))? | binary\s++base64
    | elements (?:\s++(?:xsinil|absent))? | type | include_null_values | without_array_wrapper
)"""
_OPTION = rf"""(?:
    recompile | (?:maxdop|maxrecursion|fast) \s++\d++ | (?:hash|loop|merge) \s++ (?:join|union)
    | (?:hash|order) \s++group | force\s++order | optimize\s++for\s++unknown
    | keep(?:fixed)?\s++plan | use\s++hint\s*+{_NAMES} | label\s*+=\s*+'_*+'
)"""
_SETTING = r"max_(?:threads|execution_time|memory_usage|result_rows|rows_to_read)\s*+=\s*+\d++\b"
# Each pattern's last group is dropped.
_HINTS = {
    "tsql": rf"""(?<![\w$@#.])(
        with\s*+\(\s*+{_TABLE_HINT}(?:[\s,]++{_TABLE_HINT})*+\s*+\)
        | for\s++(?:json|xml)\s++{_DIRECTIVE}(?:\s*+,\s*+{_DIRECTIVE})*+ (?=\s*+(?:\)|option\b|$))
        | option\s*+\(\s*+{_OPTION}(?:\s*+,\s*+{_OPTION})*+\s*+\) \s*+$
    )""",
    "mysql": rf"""(?<![\w$@.\x80-\U0010ffff])(?:
        select\s++ ((?:sql_(?:no_cache|cache|calc_found_rows|(?:small|big|buffer)_result)\s++)++)
        | ((?:use|force|ignore)\s++(?:index|key)(?:\s++for\s++(?:join|(?:order|group)\s++by))?
           \s*+{_NAMES})
    )""",
    "oracle": r"(\(\s*+\+\s*+\))",
    "clickhouse": rf"\ (settings\s++{_SETTING}(?:\s*+,\s*+{_SETTING})*+)(?=\s*+(?:format\ |$))",
    "redshift": r"\ (approximate)\s++(?=count\b|percentile_disc\b)",
    "spark": r"(?<![\w$])[0-9]++(?:\.[0-9]++)?(l|s|y|d|f|bd)\b",
}
_HINTS["databricks"] = _HINTS["spark"]
_PATTERNS = {dialect: re.compile(pattern, re.X) for dialect, pattern in _HINTS.items()}


def drop_hints(source: Source, dialect: str) -> Source:
    matches = _PATTERNS[dialect].finditer(source.outline) if dialect in _PATTERNS else ()
    return source.blank([match.span(match.lastindex or 0) for match in matches])
