"""Makes one policy of several files, and traces each of its keys back to where it stands."""

import typing
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from guard.conditions.defines import Head
from guard.policy.files import Files
from guard.policy.includes import Part
from guard.policy.source import Source
from guard.policy.spec import PolicySpec
from guard.policy.spec.sources import SourceSpec
from worldstate_providers.accents import folded
from worldstate_providers.documents import Path

_OF_ONE_FILE = ("include", "version", "mode")
_NAMED_IN_ANY_CASE = ("aliases", "claims", "evidence_routes")
_LONGEST_TRACED = 3


class Joined(Source):
    """Lists are put end to end and names side by side. Any other key may be set once."""

    def __init__(self, files: Files, parts: list[Part]) -> None:
        self.parts = {part.source.name: part for part in parts}
        root = self.parts[files.root].source
        self.file, self.name, self.problems = root.file, root.name, root.problems
        self.data, self.size = {}, sum(part.source.size for part in parts)
        self.place: Path | None = None
        """What is being read just now."""
        self._origins: dict[Path, tuple[Source, Path]] = {}
        self._named: dict[Path, tuple[Source, Path]] = {}
        for part in parts:
            self._join(part, may_have_provider=files.roots == (part.source.name,))
        roots = [self.parts[name] for name in files.roots]
        if labels := dict.fromkeys(each.spec.version for each in roots if each.spec.version):
            self.data["version"] = "+".join(labels)
        # The gate's own mode is that of the files it was given, if they agree.
        if all(each.spec.mode == "observe" and each.grants for each in roots):
            self.data["mode"] = "observe"

    def locate(self, path: Path) -> tuple[Source, Path]:
        for length in range(_LONGEST_TRACED, 0, -1):
            if origin := self._origins.get(tuple(path[:length])):
                return origin[0], (*origin[1], *path[length:])
        return self.parts[self.name].source, path

    def part(self, path: Path) -> Part:
        return self.parts[self.file_of(path)]

    def grants(self, path: Path) -> bool:
        return self.part(path).grants

    def each_file(self) -> list[Source]:
        return [part.source for part in self.parts.values()]

    def meaning(self) -> Any:
        """It has no `include`, so the order there counts for nothing."""
        return {
            name: [part.grants, {k: v for k, v in part.source.data.items() if k != "include"}]
            for name, part in self.parts.items()
        }

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        outer, self.place = self.place, path
        try:
            with super().reading(path):
                yield
        finally:
            self.place = outer

    def spec(self) -> PolicySpec:
        spec = PolicySpec.model_validate(self.data)
        # These two change the meaning of the whole policy by being there at all.
        for key in ("agents", "claims"):
            if not any(each.grants and key in each.source.data for each in self.parts.values()):
                spec.model_fields_set.discard(key)
        return spec

    def reached(self, files: Files) -> Files:
        """Without what a draft no longer includes."""
        written = {name: {e.path for e in part.spec.include} for name, part in self.parts.items()}
        found = {
            name: kept
            for name, paths in files.found.items()
            if (kept := {path: paths[path] for path in written.get(name, set()) & paths.keys()})
        }
        return replace(files, texts={name: files.texts[name] for name in self.parts}, found=found)

    def _join(self, part: Part, *, may_have_provider: bool) -> None:
        source = part.source
        for key, value in source.data.items():
            if key in _OF_ONE_FILE or value is None:
                continue
            shape = typing.get_origin(PolicySpec.model_fields[key].annotation)
            if key == "policy_provider" and not may_have_provider:
                hint = "name it in one file, and `include` the others there"
                source.report((key,), "only a gate's one file can name a provider", hint, key=True)
            elif key == "world_state" and not isinstance(part.spec.world_state, SourceSpec):
                self._join_world(source, value)
            elif shape is tuple:
                self._extend(self.data, source, (key,), value)
            elif shape is dict:
                for name in value:
                    self._set(self.data.setdefault(key, {}), source, (key, name), value[name])
            else:
                self._set(self.data, source, (key,), value)

    def _join_world(self, source: Source, world: dict[str, Any]) -> None:
        path = ("world_state",)
        if "type" in self.data.get("world_state", ()):
            self._is_first(source, path, path)
            return
        self._named.setdefault(path, (source, path))
        joined = self.data.setdefault("world_state", {})
        for key, value in world.items():
            (self._set if key == "version" else self._extend)(joined, source, (*path, key), value)

    def _extend(self, holder: dict[Any, Any], source: Source, path: Path, items: Any) -> None:
        joined = holder.setdefault(path[-1], [])
        for at, item in enumerate(items if isinstance(items, list) else [items]):
            if path[-1] == "rules" and item.get("rule_id") is not None:
                self._is_first(source, (*path, at, "rule_id"), ("rule", str(item["rule_id"])))
            self._origins[*path, len(joined)] = source, (*path, at)
            joined.append(item)

    def _set(self, holder: dict[Any, Any], source: Source, path: Path, value: Any) -> None:
        key, name = path[0], str(path[-1])
        if key in _NAMED_IN_ANY_CASE:
            name = folded(name.strip())
        elif key == "define":
            name = Head.of(name).name
        if self._is_first(source, path, (*path[:-1], name)):
            self._origins[path], holder[path[-1]] = (source, path), value

    def _is_first(self, source: Source, path: Path, name: Path) -> bool:
        first, where = self._named.setdefault(name, (source, path))
        if first is not source:
            what = f"{name[-1]!r} under `{path[0]}`" if name[1:] else f"`{name[0]}`"
            places = (
                f"{each.name}:{each.problem(at, '', key=True).line}"
                for each, at in ((first, where), (source, path))
            )
            source.report(path, f"{what} is defined twice: at {' and '.join(places)}", key=True)
        return first is source
