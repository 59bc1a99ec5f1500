"""The pytest plugin: each case of a cases file is a test.

Pytest loads it in every project, so the gate is imported only once such a file is found.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from guard.testing import is_cases_file

if TYPE_CHECKING:
    from guard.testing.suite import Case, Suite

_VERSION_KEY = re.compile(rb"""(?m)^(?:\xef\xbb\xbf)?[ \t{]*["']?guard_test["']? *:""")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Other tools have files of this name too. Ours are known by their version key."""
    try:
        is_ours = is_cases_file(file_path.name) and _VERSION_KEY.search(file_path.read_bytes())
    except OSError:
        return None
    return CasesFile.from_parent(parent, path=file_path) if is_ours else None


class CasesFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from guard.common.errors import PolicyError
        from guard.common.render import safe
        from guard.testing.load import load_suite

        try:
            suite = load_suite(self.path)
        except PolicyError as error:
            raise self.CollectError("\n".join(map(safe, str(error).split("\n")))) from None
        if not suite.cases:
            raise self.CollectError(safe(f"{self.path} has no cases"))
        for case in suite.cases:
            yield CaseItem.from_parent(self, name=safe(case.name), suite=suite, case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, suite: "Suite", case: "Case", **options: Any) -> None:
        super().__init__(**options)
        self._suite, self._case = suite, case

    def runtest(self) -> None:
        from guard.testing.run import describe, run_case

        if lines := describe(self._suite, run_case(self._suite, self._case)):
            pytest.fail("\n".join(lines), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._suite.line(self._case.path) - 1, self.name
