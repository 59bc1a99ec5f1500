"""`guard audit cases`: recorded decisions as cases for `guard test`."""

from contextlib import closing
from pathlib import Path

import click

from guard.audit.artifacts import first_line, kept_artifacts
from guard.audit.cases.needs import Needs
from guard.audit.cases.steps import name_of, steps_for
from guard.audit.integrity import ChainCheck
from guard.audit.logs import Log
from guard.audit.shelf import Shelf
from guard.audit.slices import Selection
from guard.cli._audit_run import Faults, reads_log, with_progress
from guard.cli._audit_select import selects
from guard.cli._inputs import as_named_in
from guard.cli._options import EXISTING_FILE, FILE, option
from guard.cli._providers import given_providers
from guard.cli._show import say
from guard.common.errors import InvalidInputError
from guard.common.files import creating
from guard.common.wording import counted


@click.command("cases")
@reads_log()
@selects
@option(
    "--policy -p FILE",
    "The policy that the cases test. May be repeated.",
    EXISTING_FILE,
    default=["policy.yaml"],
    multiple=True,
)
@option("--output -o FILE", "A new file.", FILE, default="recorded.cases.yaml")
def cases_command(
    log: Log, faults: Faults, wanted: Selection, policy: tuple[Path, ...], output: Path
) -> None:
    """Turn recorded decisions into cases for `guard test`.

    Each comes with its claims, time and session, and the earlier calls that it needs. It is kept
    only if it gives the recorded answer under the policy; any other is named, with the reason.
    """
    from guard.testing.suite import Gates
    from guard.testing.write import CasesFile

    gates, left_out = Gates.from_file(policy, given_providers()), dict[str, str]()
    place = as_named_in(output, policy)
    file = CasesFile(gates, place, lambda step, why: left_out.update({step.get("name", ""): why}))
    with creating(output) as draft, kept_artifacts() as artifacts, closing(Shelf()) as shelf:
        needs = Needs(shelf, artifacts, lambda seq, why: left_out.update({name_of(seq): why}))
        for entry in ChainCheck(faults).over(with_progress(log.read(), log)):
            needs.add(entry, is_wanted=not wanted or wanted.has(entry))
        faults.exit_if_any()
        for group in needs.groups():
            own = [each for each in group if each["seq"] in needs.wanted]
            first, last = own[0], own[-1]
            name = f"{first['case']['call']['tool'][:80]}, {name_of(first['seq'])}"
            name += f" to {last['seq']}" * (last is not first)
            try:
                steps = steps_for(group, needs.wanted, gates.policy.standing.origin)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                why = f"its record can't be used: {first_line(error)}"
                left_out |= {name_of(each["seq"]): why for each in own}
            else:
                file.add(name, steps)
            for each in own:
                if each["case"].get("withheld") and name_of(each["seq"]) in left_out:
                    left_out[name_of(each["seq"])] += "; the log lacks its redacted arguments"
        for seq, id in needs.wanted.items():
            if reason := left_out.get(name_of(seq)):
                say(f"left out: seq {seq}, decision {id}: {reason}", err=True)
        if not file:
            matched = "can be made into a case" if needs.wanted else "matches"
            raise InvalidInputError(f"no decision {matched}, so nothing was written")
        draft.write_bytes(file.text().encode())
    kept = f"{file.pinned} of {counted(len(needs.wanted), 'decision')}"
    say(f"{output}: {kept}, in {counted(len(file), 'case')}")
