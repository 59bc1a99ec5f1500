"""SQL names, and how each dialect folds them."""

import re
import string
from typing import TypeAlias

from guard.constraints.text import excerpt

Name: TypeAlias = tuple[tuple[str, bool], ...]
"""The parts of a dotted name, each with whether it was quoted."""

# Databases fold ASCII only, where `str.lower` would turn the Kelvin sign into `k`.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_PART = r'"([^"]+)"|([^\s."`\'();]+)'
_FILE = re.compile(
    r"/|\\|\.(?:[ct]sv|(?:nd|geo)?jsonl?|parquet|avro|arrow|xlsx|(?:duck|d)?db|sqlite3?|gz|zst)(?:\?|$)"
)
_SPARK_FORMATS = ("avro", "binaryfile", "csv", "delta", "json", "orc", "parquet", "text", "xml")


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def lower(text: str) -> str:
    return text.translate(_LOWER)


def read_name(entry: str) -> Name:
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}", entry):
        raise ValueError(f'{excerpt(entry)} is not a name such as orders, sales.* or "Order Lines"')
    return tuple((quoted or bare, bool(quoted)) for quoted, bare in re.findall(_PART, entry))


def fold(name: Name, dialect: str) -> tuple[str, ...]:
    """The spelling under which the database looks a name up."""
    if dialect in ("mysql", "bigquery", "clickhouse"):
        return tuple(part for part, _ in name)
    if dialect in ("oracle", "snowflake"):
        return tuple(part if quoted else part.translate(_UPPER) for part, quoted in name)
    return tuple(part if quoted and dialect == "postgres" else lower(part) for part, quoted in name)


def may_be_file(table: Name, dialect: str) -> bool:
    """DuckDB reads `FROM 'a.csv'` and `FROM a.csv` from a file, and Spark ``FROM csv.`a` ``."""
    parts = [lower(part) for part, _ in table]
    if dialect in ("spark", "databricks"):
        return len(parts) == 2 and parts[0] in _SPARK_FORMATS
    return dialect == "duckdb" and bool(_FILE.search(".".join(parts)))
