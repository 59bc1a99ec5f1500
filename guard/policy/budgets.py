"""A budget, where its pots are kept, and the stretch of time that it covers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from guard.conditions.nodes import Constant, Defined, Display, Function, Node, Spend, descendants
from worldstate_providers.exact import dumps

_MONTHS = {"month": 1, "quarter": 3, "year": 12}


def key_text(node: Node) -> str:
    """What the store knows an expression under `per` by. It changes with any `define` in it."""
    match node:
        case Defined(_, inner) | Function("exact", (inner,)):
            return key_text(inner)
    defined = {f"{it.name} = {it.body}" for it in descendants(node) if isinstance(it, Defined)}
    return " where ".join([str(node), *sorted(defined)])


class Pool(NamedTuple):
    """A set of pots in the store. It keeps its identity when its budget is renamed."""

    budget: str
    """The name under which it was started."""
    id: str
    """Empty for the pots of release 0.1.0, which are only read."""
    keys: tuple[str, ...]
    """The budget's keys, in the order in which their values pick a pot here."""

    @classmethod
    def of(cls, name: str, keys: Sequence[str], fresh: str | None = None) -> "Pool":
        ordered = sorted(set(keys))
        return cls(name, dumps([name, ordered, fresh]), tuple(ordered))

    def rekeyed(self, old: Sequence[str], new: Sequence[str]) -> "Pool":
        return self._replace(keys=tuple(new[old.index(key)] for key in self.keys))


@dataclass(frozen=True, slots=True)
class Budget:
    limit: int | Decimal | Node
    per: tuple[Node, ...]
    window: timedelta | str | None
    """A rolling length of time, or the calendar's `day`, `week`, `month`, `quarter` or `year`."""
    zone: ZoneInfo | None
    asks: bool
    """Whether an overrun may be approved."""
    keys: tuple[str, ...]
    """The `key_text` of each of `per`."""
    was: str | None
    was_keys: tuple[str, ...] | None
    fresh: str | None
    pools: tuple[Pool, ...]
    """All are counted, and the first is spent from. A gate adds those that its store holds."""
    file: str | None = None
    """The policy's file, if a gate has it from one."""
    distinct: bool = False
    """Whether it counts the different values that are spent, instead of adding them up."""

    def spend(self, name: str, amounts: tuple[Node, ...]) -> Spend:
        """The test that what a call's entries `spend` fits."""
        if not self.distinct:
            return Spend(name, amounts, self.per, self.limit)
        values = Display("list", amounts) if amounts[1:] else amounts[0]
        return Spend(name, (Constant(1),), self.per, self.limit, distinct=values)

    def since(self, now: datetime) -> datetime | None:
        """The earliest moment whose spends still count."""
        if self.window is None:
            return None
        if isinstance(self.window, timedelta):
            return now.astimezone(UTC) - self.window + timedelta.resolution
        first = today = now.astimezone(self.zone or UTC).date()
        if months := _MONTHS.get(self.window):
            first = today.replace(month=today.month - (today.month - 1) % months, day=1)
        elif self.window == "week":
            first = today - timedelta(days=today.weekday())
        return datetime(first.year, first.month, first.day, tzinfo=self.zone or UTC).astimezone(UTC)
