"""Reads the records of release 0.1.0, whose globs and constraints were not today's.

Its conditions, claims and history replay exactly, because an undirected condition means what it
meant then. Its readers of SQL, paths and the rest are gone, so where today's would measure a call
otherwise, the measurement is taken from the record's own proof, and the auditor is told.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from guard.common.programs import Solves
from guard.engine.case import Case
from guard.engine.evaluation import measure
from guard.policy.entry import Entry
from guard.policy.plan import record_key

WORDS = ("statement", "source")
"""The parts of a proof step that differ for a measurement that is taken as given."""


def as_it_was_measured(record: Mapping[str, Any], case: Case, solver: Solves) -> Case:
    """The case, with the verdict of each glob and constraint as the record's proof has it."""
    said = {step["fact"]: step["statement"] for step in record["proof"]}
    subjects = {each["message"]: each["subject"] for each in record["answer"]["findings"]}
    given, taken = case.recorded, dict[str, Any]()
    # The globs say whether the default applies, and so which entries and constraints there are.
    for _ in range(2):
        table = measure(case, solver)
        seals = {fact[2]: fact[1] for fact in table.facts if fact[0] == "seal_entry"}
        taken = {
            record_key(number, "globs"): _matched(entry, number, seals.get(number), said)
            for number, entry in enumerate(table.entries)
        }
        case = structs.replace(case, recorded={**taken, **given})
    for number, check in enumerate(measure(case, solver).checks):
        broken = (said[fact] for fact in said if fact.startswith(f"broke({number},"))
        taken[check.key] = [[subjects[each].partition(".")[2], each] for each in broken]
    return structs.replace(case, recorded={**taken, **given})


def _matched(entry: Entry, number: int, seal: int | None, said: Mapping[str, str]) -> list[str]:
    for word in ("deny", "ask", "ask_loosely", "allow"):
        if f"matches({number},{word})" in said:
            return [word, "allow"] if word == "ask_loosely" else [word]
    if f"unmatched({number})" in said or f"action({number},{entry.action})" in said:
        return []
    if f"seal_refuses({seal})" in said:
        return ["deny"]
    # The proof of a refusal leaves out the entries that had nothing against the call.
    return ["allow"] if entry.has_granting_globs else []
