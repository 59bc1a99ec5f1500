"""Follows `include` through a policy's texts, and works out which files may grant."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from guard.common.errors import PolicyError, Problem
from guard.globs import is_glob
from guard.policy.files import Files, name_from
from guard.policy.source import Source
from guard.policy.spec import PolicySpec
from worldstate_providers.documents import Path

_NOT_READ = (
    "only a policy's own file on the disk can bring in another, not a text, draft or service"
)


@dataclass(eq=False)
class Part:
    """One file of a policy."""

    source: Source
    spec: PolicySpec
    includers: list[tuple["Part", bool, Path]] = field(default_factory=list)
    """Each with whether it lets this one grant, and where it says so."""
    teams: frozenset[str] = frozenset()
    """The files marked `grants: false` through which it is reached. Empty if it may grant."""

    @property
    def grants(self) -> bool:
        return not self.teams


def read_parts(files: Files, root: Source, max_bytes: int) -> list[Part]:
    """Those that grant come first, and then they go by name. Problems join the root's."""
    parts, problems, room = dict[str, Part](), root.problems, max_bytes
    edges: list[tuple[Part, str, bool, Path]] = []
    waiting, seen = list(files.roots), set(files.roots)
    for name in waiting:
        try:
            parts[name] = part = _read(files, name, root, max_bytes)
        except PolicyError as error:
            raise PolicyError([*problems, *error.problems]) from None
        if (room := room - part.source.size) < 0:
            part.source.report((), f"together, the policy's files are over {max_bytes} bytes")
            root.finish()
        for edge in _edges(files, part):
            edges.append(edge)
            waiting += [edge[1]] * (edge[1] not in seen)
            seen.add(edge[1])
    for includer, name, grants, path in edges:
        parts[name].includers.append((includer, grants, path))
    for part in _from_the_top(list(parts.values()), problems):
        part.teams = _teams(part, is_root=part.source.name in files.roots)
    return sorted(parts.values(), key=lambda part: (not part.grants, part.source.name))


def _read(files: Files, name: str, root: Source, max_bytes: int) -> Part:
    source = root
    if name != files.root:
        source = Source(files.texts[name], files.path(name), max_bytes)
        root.problems += source.problems
        source.problems, source.name = root.problems, name
    if not source.data:
        raise PolicyError([source.problem((), "the file is empty")])
    return Part(source, source.salvage(PolicySpec))


def _edges(files: Files, part: Part) -> Iterator[tuple[Part, str, bool, Path]]:
    own = part.source.name
    for at, item in enumerate(part.spec.include):
        path, names = ("include", at), files.found.get(own, {}).get(item.path)
        if names is None and (name := name_from(own, item.path)) in files.texts:
            names = [name]
        if is_glob(item.path) and names:
            names = [each for each in names if each != own]
        if fault := files.faults.get((own, item.path)):
            part.source.report(path, fault[0], "a path starts in the including file's folder")
        elif names is None:
            part.source.report(path, f"{item.path!r} is not one of the policy's files", _NOT_READ)
        elif not names:
            part.source.report(path, f"{item.path!r} matches no other file")
        yield from ((part, name, item.grants, path) for name in names or ())


def _from_the_top(parts: list[Part], problems: list[Problem]) -> list[Part]:
    graph = {part: [includer for includer, _, _ in part.includers] for part in parts}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle: list[Part] = error.args[1]
        path = next(path for includer, _, path in cycle[-1].includers if includer is cycle[-2])
        message = f"the files include each other: {' -> '.join(e.source.name for e in cycle)}"
        raise PolicyError([*problems, cycle[-2].source.problem(path, message)]) from None


def _teams(part: Part, *, is_root: bool) -> frozenset[str]:
    """Only a file that grants has a say in whether another does, and one `false` is enough."""
    votes = {grants for includer, grants, _ in part.includers if includer.grants}
    if False not in votes and (is_root or votes):
        return frozenset()
    inherited = (includer.teams for includer, _, _ in part.includers)
    return frozenset([part.source.name] * (False in votes)).union(*inherited)
