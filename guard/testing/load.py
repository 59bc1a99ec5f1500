"""Finds cases files and reads them, with each mistake traced to its line."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from guard.claims.rules import read_pattern
from guard.claims.vocabulary import Atom
from guard.common.errors import PolicyError, TextError, did_you_mean
from guard.policy.source import Source, read_text
from guard.testing import is_cases_file, spec
from guard.testing.suite import Case, Gates, Step, Suite
from worldstate_providers.documents import MAX_DOCUMENT_BYTES
from worldstate_providers.documents import Path as KeyPath
from worldstate_providers.exact import Copier

DEFAULT_START = datetime(2026, 1, 1, 12, tzinfo=UTC)

_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")
_EXPECTATIONS = (
    "expect",
    "reason",
    "findings",
    "missing",
    "observed",
    "changed",
    "error",
    "answer",
)
_INHERITED = ("agent_id", "user", "session", "auto_repair")

_GatesFor = Callable[[list[Path]], Gates]
_Given = dict[Atom, dict[str, Any]]


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Each file once. A file that is named outright may have any name."""
    found: dict[Path, Path] = {}
    for path in paths:
        for file in _search(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _search(root: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail):
        folders[:] = sorted(
            name for name in folders if name not in _NOT_SEARCHED and name[0] != "."
        )
        yield from (Path(folder, name) for name in sorted(files) if is_cases_file(name))


def load_suite(file: Path, gates_for: _GatesFor = Gates.from_file) -> Suite:
    """Raises `PolicyError` with every mistake in the file, or in its policy."""
    return read_suite(file, read_text(file, MAX_DOCUMENT_BYTES), gates_for)


def read_suite(file: Path, text: str, gates: Gates | _GatesFor) -> Suite:
    """The cases in a text. With `gates` given outright, the policy that it names is not read."""
    source = Source(text, str(file), MAX_DOCUMENT_BYTES)
    _check_version(source)
    if (top := source.validate(spec.FileSpec, source.data)) is None:
        raise PolicyError(source.problems)
    if not isinstance(gates, Gates):
        for name in top.policy:
            # Path.is_file raises on an overlong name.
            if not os.path.isfile(policy := file.parent / name):  # noqa: PTH113
                near = did_you_mean(name, (each.name for each in file.parent.iterdir()))
                hint = near or "`policy` gives its path from this file's folder"
                source.report(("policy",), f"there is no policy at {str(policy)!r}", hint)
                raise PolicyError(source.problems)
        gates = gates([file.parent / name for name in top.policy])
    cases = tuple(_Reader(source, gates).cases(top))
    source.finish()
    return Suite(file, text, source, gates, cases, top.checks)


def _check_version(source: Source) -> None:
    key, version = spec.VERSION_KEY, spec.VERSION
    if not isinstance(source.data, dict) or key not in source.data:
        hint = f"a cases file starts with `{key}: {version}`, and lists its `cases`"
        raise PolicyError([source.problem((), f"the key {key!r} is missing", hint)])
    if str(source.data[key]) != str(version):
        message = f"this Sealguard reads only version {version} of the cases format"
        raise PolicyError([source.problem((key,), message)])


class _Reader:
    def __init__(self, source: Source, gates: Gates) -> None:
        self._source, self._vocabulary = source, gates.policy.vocabulary
        self._decisions: set[str] = set()
        self._seals: set[str] = set()

    def cases(self, top: spec.FileSpec) -> Iterator[Case]:
        lines: dict[str, int] = {}
        given, shared = self._given(top.given, (), {}), _shared(top)
        for at, data in enumerate(top.cases):
            path, start = ("cases", at), top.now or DEFAULT_START
            self._decisions, self._seals = set(), set()
            if isinstance(data, dict) and _has_steps(data):
                if (case := self._source.validate(spec.StepsSpec, data, path)) is None:
                    continue
                inherited = shared | _shared(case), self._given(case.given, path, given)
                steps = [
                    self._step(each, (*path, "steps", index), *inherited)
                    for index, each in enumerate(case.steps)
                ]
                name, start = case.name, case.now or start
            else:
                steps = [step := self._step(data, path, shared, given)]
                name = step.name if step else None
            if all(step and not step.expected for step in steps):
                self._source.report(path, "the case expects nothing", "add a call with `expect`")
            name, line = name or f"case {at + 1}", self._source.problem(path, "").line
            if name in lines:
                message = f"the case on line {lines[name]} has this name too"
                self._source.report((*path, "name"), message)
            lines.setdefault(name, line)
            yield Case(name, path, start, tuple(filter(None, steps)))

    def _step(
        self, data: Any, path: KeyPath, shared: Mapping[str, Any], given: _Given
    ) -> Step | None:
        if not isinstance(data, dict) or (data and data.keys() <= {"now", "advance"}):
            clock = self._source.validate(spec.ClockSpec, data, path)
            return Step(path, clock.now, clock.advance) if clock else None
        if not (name := self._operation(data, path)):
            return None
        operation = spec.OPERATIONS[name]
        fields = {key: value for key, value in data.items() if key not in ("op", name)}
        if name in data:
            if operation.subject in fields:
                message = f"`{name}` already gives the {operation.subject}"
                self._source.report((*path, operation.subject), message, key=True)
            fields[operation.subject] = data[name]
        own_keys = operation.own.model_fields.keys()
        known = sorted({*own_keys, *operation.request.model_fields})
        for key in fields.keys() - known:
            hint = did_you_mean(key, known) or f"the keys here are {', '.join(known)}"
            self._source.report((*path, key), f"unknown key {key[:60]!r}", hint, key=True)
        own_data = {key: value for key, value in fields.items() if key in own_keys}
        request = {key: fields[key] for key in fields if key in known and key not in own_keys}
        own = self._source.validate(operation.own, own_data, path)
        self._follow_names(name, request, data, path)
        if own is None:
            return None
        values = dict(own)
        expected = {key: values[key] for key in _EXPECTATIONS if values.get(key) not in (None, {})}
        if "observed" in expected:
            expected["observed"] = expected["observed"].model_dump(exclude_none=True)
        # A mistyped request steps up, and would pass a case that expects only that.
        is_meant = "invalid_input" in (expected.get("reason"), expected.get("error"))
        if not is_meant or name == "issue_seal":
            self._source.validate(operation.request, request, path, Copier(MAX_DOCUMENT_BYTES))
        if name == "revalidate" and not expected.keys() & {"expect", "error"}:
            self._source.report(path, "the key 'expect' is missing", "write valid or invalid")
        claims = None
        if values.get("given") is not None:
            claims = list(self._given(values["given"], path, given).values())
        return Step(
            path,
            own.now,
            own.advance,
            name,
            own.name,
            _inherit(name, request, shared),
            claims,
            expected,
            {key: values[key] for key in spec.PINS if values.get(key) is not None},
            self._outcome(values, own_data, path),
        )

    def _operation(self, data: Mapping[str, Any], path: KeyPath) -> str | None:
        names = [key for key in data if key in spec.OPERATIONS]
        if "op" in data:
            if (name := str(data["op"])) not in spec.OPERATIONS:
                listed = f"the operations are {', '.join(spec.OPERATIONS)}"
                hint = did_you_mean(name, spec.OPERATIONS) or listed
                self._source.report((*path, "op"), f"unknown op {name[:60]!r}", hint)
                return None
            names.append(name)
        if len(names) > 1:
            message = f"a step does one thing, not {' and '.join(names)}"
            self._source.report(path, message, "start the next step with `- `")
            return None
        if names or "tool" in data:
            return names[0] if names else "decide"
        starts = ["tool", "advance", *spec.OPERATIONS]
        for key in data:
            if near := did_you_mean(key, starts if key not in ("advance", "tools") else ()):
                self._source.report((*path, key), f"unknown key {key[:60]!r}", near, key=True)
                return None
        self._source.report(path, "the step does nothing", f"give one of {', '.join(starts)}")
        return None

    def _follow_names(
        self, operation: str, request: dict[str, Any], data: Mapping[str, Any], path: KeyPath
    ) -> None:
        """Checks that the step names only earlier calls and seals, and notes its own name."""
        wanted = {"decision_id": "call", "approval_id": "call", "parent": "seal", "seal": "seal"}
        if operation == "issue_seal":
            del wanted["seal"]
        for key, kind in wanted.items():
            known = self._seals if kind == "seal" else self._decisions
            if request.get(key) is not None and (name := str(request[key])) not in known:
                how = "`issue_seal: NAME` makes one" if kind == "seal" else "give the call a `name`"
                message = f"no earlier {kind} in this case is named {name[:60]!r}"
                where = (*path, key if key in data else operation)
                self._source.report(where, message, did_you_mean(name, known) or how)
        if operation == "issue_seal":
            self._claim_name(self._seals, request.get("seal"), (*path, operation))
        elif operation in spec.DECIDING:
            self._claim_name(self._decisions, data.get("name"), (*path, "name"))

    def _claim_name(self, taken: set[str], name: object, path: KeyPath) -> None:
        if name is not None:
            if str(name) in taken:
                self._source.report(path, f"an earlier step is named {str(name)[:60]!r} too")
            taken.add(str(name))

    def _outcome(
        self, values: Mapping[str, Any], written: Mapping[str, Any], path: KeyPath
    ) -> dict[str, Any] | None:
        if not (keys := sorted(written.keys() & {"status", "result"})):
            return None
        if values["expect"] not in ("allow", "accept"):
            self._source.report((*path, keys[0]), f"only an allowed call has a {keys[0]}", key=True)
        return {"status": values["status"] or "succeeded", "result": values["result"]}

    def _given(self, written: Mapping[str, Any], path: KeyPath, inherited: _Given) -> _Given:
        given, vocabulary = dict(inherited), self._vocabulary
        for literal, value in written.items():
            try:
                pattern = read_pattern(literal, self._predicate)
                if not pattern.positive:
                    raise TextError("a claim under `given` takes no `not`", "write `CLAIM: false`")
                for _, variable in pattern.variables():
                    raise TextError(f"{variable.name} can't be an argument", "quote a constant")
            except TextError as error:
                self._source.report((*path, "given", literal), error.message, error.hint, key=True)
                continue
            arguments: list[Any] = list(pattern.terms)
            claim = {"predicate": pattern.predicate, "arguments": arguments, "status": "verified"}
            declared = vocabulary.declarations.get(pattern.predicate)
            if declared and declared.sources:
                claim["source"] = min(declared.sources)
            claim |= (
                {"polarity": "+" if value else "-"} if type(value) is bool else {"value": value}
            )
            given[atom := vocabulary.atom(pattern.predicate, arguments)] = claim
            if value is None:
                del given[atom]
        return given

    def _predicate(self, name: str, arity: int) -> str:
        """A claim that no condition can read would let a case pass for the wrong reason."""
        predicate, arities = self._vocabulary.predicate(name), self._vocabulary.arities
        is_known = predicate in arities or predicate in self._vocabulary.spellings
        if not is_known and (near := did_you_mean(name, arities)):
            raise TextError(f"the policy reads no claim {name[:60]!r}", near)
        if arities.get(predicate, arity) != arity:
            count = arities[predicate]
            raise TextError(f"in the policy, {name!r} has {count} argument{'s' * (count != 1)}")
        return predicate


def _has_steps(data: Mapping[str, Any]) -> bool:
    """A misspelt `steps` counts, so that it is reported as such."""
    lists = (key for key in data if isinstance(data[key], list))
    return "steps" in data or any(did_you_mean(key, ["steps"]) for key in lists)


def _shared(level: spec.Shared) -> dict[str, Any]:
    return {key: getattr(level, key) for key in _INHERITED if key in level.model_fields_set}


def _inherit(operation: str, request: dict[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    """A session or a seal brings its own agent and user, so the inherited ones give way."""
    if operation in spec.DECIDING:
        bound = request.get("session", shared.get("session")) is not None
        keys = ["session", "auto_repair"]
    elif operation in ("open_session", "issue_seal"):
        bound, keys = bool(request.get("seal" if operation == "open_session" else "parent")), []
    else:
        return request
    keys += [] if bound else ["agent_id", "user"]
    return {key: shared[key] for key in keys if shared.get(key) is not None} | request
