"""A draft from the calls in an audit log. That a call was once allowed doesn't make it safe."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import ada_url

from guard.audit.artifacts import kept_artifacts
from guard.audit.integrity import ChainCheck
from guard.audit.logs import Log
from guard.audit.records import Fault
from guard.common.errors import GuardError
from guard.governance.drafting import writing
from guard.governance.drafting.guesses import among, kind_of
from guard.governance.drafting.writing import Proposal
from guard.policy.entry import Entry

_MOST_HOSTS = 10
_LONGEST_NUMBER = 30
_ORIGIN = (
    "A first draft, from the calls in an audit log. The agents chose those calls, so a habit shown"
    " here is not thereby safe."
)


class _Usage:
    """One agent's calls of one tool. Of their arguments' text, only hosts and a folder are kept."""

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self._outcomes: Counter[str] = Counter()
        self._secrets: set[str] = set()
        self._had_checks = False
        self._given: Counter[str] = Counter()
        self._bounded: Counter[str] = Counter()
        self._numbers: dict[str, tuple[int | Decimal, int | Decimal]] = {}
        self._hosts: dict[str, set[str]] = {}
        self._folders: dict[str, str] = {}

    def add(self, record: Mapping[str, Any], entries: Iterable[Entry]) -> None:
        arguments, decision = record["case"]["call"]["arguments"], record["answer"]["decision"]
        self._outcomes[decision] += 1
        for entry in entries:
            self._secrets.update(entry.redact)
            self._had_checks |= any((entry.conditions, entry.constraints, entry.globs, entry.spend))
        if decision != "allow":
            return
        self._secrets.update(among(self.tool, arguments, "secret"))
        for name, value in arguments.items():
            if name in self._given or len(self._given) < writing.MOST_ARGUMENTS:
                self._given[name] += 1
                self._bounded[name] += self._widen(name, value)

    def proposal(self) -> Proposal:
        if self._outcomes["allow"]:
            proposal = Proposal(self.tool, "ask", "It has been allowed before.")
        else:
            proposal = Proposal(self.tool, "deny", "No call of it was ever allowed.")
        proposal.notes, proposal.redact = list(self._notes()), sorted(self._secrets)
        proposal.suggested = self._suggestions()
        return proposal

    def _widen(self, name: str, value: Any) -> bool:
        match kind_of(self.tool, name), value:
            case "http", str() if ada_url.check_url(value):
                hosts, host = self._hosts.setdefault(name, set()), ada_url.URL(value).hostname
                if writing.is_plain(host) and len(hosts) < _MOST_HOSTS:
                    hosts.add(host)
                return host in hosts
            case "path", str() if value.startswith("/"):
                folder = posixpath.dirname(posixpath.normpath(value))
                self._folders[name] = posixpath.commonpath(
                    [self._folders.get(name, folder), folder]
                )
                return writing.is_plain(self._folders[name])
            case None | "amount", int() | Decimal() if not isinstance(value, bool):
                least, most = self._numbers.get(name, (value, value))
                self._numbers[name] = min(least, value), max(most, value)
                return writing.is_plain(name) and len(str(value)) <= _LONGEST_NUMBER
        return False

    def _notes(self) -> Iterator[str]:
        allowed, stepped_up, denied = (self._outcomes[k] for k in ("allow", "step_up", "deny"))
        yield f"Calls: {allowed} allowed, {stepped_up} stepped up, {denied} denied."
        if names := [writing.brief(name) for name in self._given if name not in self._secrets]:
            yield f"Arguments: {', '.join(names)}"
        if among(self.tool, self._numbers, "amount"):
            yield writing.AMOUNT_NOTE
        if self._had_checks:
            yield "The recorded policy had checks on it, which are NOT copied here."

    def _suggestions(self) -> dict[str, Any]:
        """A bound is suggested only if every allowed call had the argument, and was within it."""
        names = [name for name, count in self._bounded.items() if count == self._outcomes["allow"]]
        names = [name for name in names if name not in self._secrets]
        constraints: dict[str, Any] = {}
        if urls := [name for name in names if name in self._hosts]:
            hosts = {host for name in urls for host in self._hosts[name]}
            constraints["http"] = {"argument": urls, "hosts": sorted(hosts)}
        if paths := [name for name in names if self._folders.get(name, "/") != "/"]:
            roots = {self._folders[name] for name in paths}
            constraints["path"] = {"argument": paths, "roots": sorted(roots)}
        bounds = [
            f"{self._floor(name, least)} {writing.expression_for(name)} <= {most}"
            for name, (least, most) in self._numbers.items()
            if name in names
        ]
        suggested = {"constraints": constraints, "preconditions": bounds}
        return {key: value for key, value in suggested.items() if value}

    def _floor(self, name: str, least: int | Decimal) -> str:
        """That a negative amount once got through is no reason to let the next one."""
        return "0 <" if least <= 0 and kind_of(self.tool, name) == "amount" else f"{least} <="


def draft_from_log(log: Log) -> str:
    """Reads the log once. Raises `GuardError` if it is damaged, or holds no call."""
    usages: dict[tuple[str, str], _Usage] = {}
    with kept_artifacts() as artifacts:
        for entry in artifacts.decisions(ChainCheck(_refuse).over(log.read())):
            if not _is_a_new_call(record := entry.record):
                continue
            key = agent, tool = record["case"]["call"]["agent_id"], record["case"]["call"]["tool"]
            if key not in usages:
                if len(usages) >= writing.MOST_ENTRIES:
                    raise GuardError(
                        f"the log has over {writing.MOST_ENTRIES} pairs of agent and tool"
                    )
                usages[key] = _Usage(tool)
            usages[key].add(record, artifacts.policy(record["policy"]).plan(agent, tool).entries)
    if not usages:
        raise GuardError("the audit log holds no calls")
    agents: dict[str | None, list[Proposal]] = defaultdict(list)
    for key in sorted(usages):
        agents[key[0]].append(usages[key].proposal())
    return writing.written(_ORIGIN, agents)


def _is_a_new_call(record: Mapping[str, Any]) -> bool:
    return bool(record["case"]["call"]) and not any(
        map(record.get, ("dry_run", "revalidates", "repeats"))
    )


def _refuse(fault: Fault) -> None:
    raise GuardError(f"the audit log is damaged ({fault}); see `guard audit verify`")
