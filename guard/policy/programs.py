"""What a policy knows of programs. The shell reader is imported only if it is used."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from guard.common.lazy import lazy
from guard.constraints import Constraint
from guard.policy.source import Source

if TYPE_CHECKING:
    from guard.constraints.shell.programs import Table


class Programs:
    """The shipped table, with the rows under the policy's `programs`."""

    def __init__(self, source: Source, rows: Mapping[str, Any]) -> None:
        self._rows = {}
        for names, row in rows.items():
            from guard.constraints.shell.programs import check_row

            with source.reading(("programs", names)):
                check_row(row)
                self._rows[names] = row

    @lazy
    def table(self) -> "Table":
        from guard.constraints.shell.programs import SHIPPED, Table

        return Table(self._rows) if self._rows else SHIPPED

    def read(self, line: str, folder: str = "?", home: str = "?") -> list[dict[str, Any]]:
        """The value of `commands(line, folder, home)`."""
        from guard.constraints.shell.commands import read_commands

        return [command.shown() for command in read_commands(line, folder, home, self.table)]

    def teach(self, constraint: Constraint) -> None:
        if self._rows:
            from guard.constraints.shell import ShellConstraint

            if isinstance(constraint, ShellConstraint):
                constraint.learn(self.table)
