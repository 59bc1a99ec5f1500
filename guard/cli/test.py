"""`guard test`: runs a policy's cases."""

from collections import Counter
from pathlib import Path

import click

from guard import GuardError, PolicyError
from guard.cli._options import flag
from guard.cli._providers import given_providers
from guard.cli._show import echo_problems, say, styled
from guard.common.render import safe
from guard.testing.coverage import Coverage
from guard.testing.junit import JUnit
from guard.testing.load import find_files, load_suite
from guard.testing.pin import pin
from guard.testing.run import Result, describe, run_case
from guard.testing.suite import Case, Gates, Suite


@click.command("test")
@click.argument(
    "paths", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@flag(
    "--update",
    "Pin each call's hashes in its file. Nothing else is rewritten, and a call that fails another "
    "expectation keeps its old ones.",
)
@flag("--strict", "Fail if a condition is not exercised both ways.")
@flag("--verbose -v", "Name the cases that pass, too.")
@click.option(
    "--junit",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the results as JUnit XML.",
)
def command(
    paths: tuple[Path, ...], update: bool, strict: bool, verbose: bool, junit: Path | None
) -> None:
    """Run a policy's cases against their expected decisions.

    Each PATH is a cases file, or a folder to search for cases.yaml and *.cases.yaml. The default
    is the current folder. The exit status is 1 if a case fails, and 2 if a file can't be used or
    there is no case to run.
    """
    tester = _Tester(update=update, verbose=verbose)
    for path in paths or (Path(),):
        if not find_files([path]):
            raise GuardError(f"{path}: no cases.yaml or *.cases.yaml is in or under this folder")
    for file in find_files(paths or [Path()]):
        tester.test(file)
    gaps = [gap for coverage in tester.coverage.values() for gap in coverage.gaps()]
    echo_problems(gaps, "error" if strict else "warning")
    for gap in gaps if strict else ():
        tester.report.add("coverage", gap.message, [str(gap)])
    if junit:
        tester.report.write(junit)
    counts, conditions = tester.counts, sum(map(len, tester.coverage.values()))
    summary = _tally(counts)
    if conditions:
        summary += f"; {conditions - len(gaps)} of {conditions} conditions exercised both ways"
    status = 2 if counts["unusable"] else int(bool(counts["failed"] or (strict and gaps)))
    click.echo(styled(summary, fg="red" if status else "green", bold=True))
    if tester.has_moved_hash and not update:
        click.echo("If the new hashes are right, pin them with --update.")
    raise SystemExit(status)


class _Tester:
    def __init__(self, *, update: bool, verbose: bool) -> None:
        self._update, self._verbose = update, verbose
        self._gates: dict[frozenset[Path], Gates] = {}
        self.coverage: dict[Gates, Coverage] = {}
        self.counts: Counter[str] = Counter()
        self.has_moved_hash = False
        self.report = JUnit()

    def test(self, file: Path) -> None:
        """A file that can't be used is reported, and the others still run."""
        try:
            suite = load_suite(file, self._gates_for)
            if not suite.cases:
                raise PolicyError([suite.source.problem(("cases",), "the file has no cases")])
            coverage = self.coverage.setdefault(suite.gates, Coverage(suite.gates.policy))
            results = [self._run(suite, case, coverage) for case in suite.cases]
            counts = self._pin(suite, results) if self._update else Counter()
        except PolicyError as error:
            echo_problems(error.problems, "error", err=True)
            self.counts["unusable"] += 1
            self.report.add(file, "the file", [*map(str, error.problems)], "error")
            return
        for result in results:
            counts["failed" if result.mismatches else "passed"] += 1
            self._show(suite, result)
        say(f"{file}: {_tally(counts)}")
        self.counts += counts

    def _gates_for(self, policy: list[Path]) -> Gates:
        if (key := frozenset(map(Path.resolve, policy))) not in self._gates:
            self._gates[key] = Gates.from_file(policy, given_providers())
        return self._gates[key]

    def _run(self, suite: Suite, case: Case, coverage: Coverage) -> Result:
        result = run_case(suite, case)
        coverage.add(result.decisions)
        result.decisions.clear()
        return result

    def _pin(self, suite: Suite, results: list[Result]) -> Counter[str]:
        pinned = set(pin(suite, results))
        for result in results:
            for mismatch in result.mismatches:
                if mismatch.step in pinned:
                    cause = "; ".join(each.summary for each in mismatch.differences)
                    say(f"{suite.file}: re-pinned in {result.case.name!r}: {cause}")
            result.mismatches = [each for each in result.mismatches if each.step not in pinned]
        return Counter(pinned=len(pinned))

    def _show(self, suite: Suite, result: Result) -> None:
        self.has_moved_hash |= any(each.step in result.hashes for each in result.mismatches)
        self.report.add(suite.file, result.case.name, lines := describe(suite, result))
        for line in lines:
            is_title = not line.startswith(" ")
            click.echo(f"{styled('FAIL', fg='red', bold=True)} {line}" if is_title else line)
        if self._verbose and not result.mismatches:
            click.echo(f"{styled('ok', fg='green')}   {safe(result.case.name)}")


def _tally(counts: Counter[str]) -> str:
    pinned, unusable = counts["pinned"], counts["unusable"]
    parts = {
        "failed": counts["failed"],
        f"hash{'es' * (pinned != 1)} pinned": pinned,
        f"file{'s' * (unusable != 1)} with errors": unusable,
    }
    said = (f"{count} {words}" for words, count in parts.items() if count)
    return ", ".join([f"{counts['passed']} passed", *said])
