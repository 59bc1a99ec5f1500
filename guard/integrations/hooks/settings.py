"""What `guard hook install` writes: the hooks in a host's settings, and a first policy."""

import json
import re
import subprocess
import sys
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from guard.common.errors import GuardError
from guard.common.files import replace_file
from guard.integrations.hooks.answering import Setup
from guard.integrations.hooks.command_line import Installed, hook_command, read_command
from guard.integrations.hooks.hosts import Host
from guard.store.keys import shared_key_file
from worldstate_providers.exact import unique_keys

# Well past the hook's own deadline.
TIMEOUT_SECONDS = 60
# With -E and -P, Python looks for no module in the working folder or on PYTHONPATH.
_PYTHON = (sys.executable, "-E", "-P")
DEFAULT_POLICY = ".sealguard/policy.yaml"


class OwnHook(NamedTuple):
    event: str
    matcher: object
    handler: dict[str, Any]
    command: Installed


def usual_files(host: Host) -> list[Path]:
    """Where a hook for the project in this folder may be: its own settings, and the user's."""
    files = [Path(host.settings).absolute(), Path.home() / host.settings]
    local = [files[0].with_name("settings.local.json")] * (files[0].name == "settings.json")
    return list(dict.fromkeys([files[0], *local, files[1]]))


def matcher_for(event: str) -> str | None:
    return {"SessionStart": "fork", "UserPromptSubmit": None}.get(event, "*")


def imported_folders(project: Path) -> list[Path]:
    """The project's own folders that the hook imports from, as after `pip install --editable`.

    Python would run a `sitecustomize.py` that the agent wrote there, ahead of the gate.
    """
    script = "import json, sys; print(json.dumps(sys.path))"
    listed = json.loads(subprocess.check_output([*_PYTHON, "-c", script]))
    environment = Path(sys.prefix).resolve()
    return [
        folder
        for folder in (Path(each).resolve() for each in listed)
        if folder.is_relative_to(project) and not folder.is_relative_to(environment)
    ]


class Settings:
    """A settings file, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = path.read_bytes() if path.exists() else None
        try:
            text = (self._content or b"").decode("utf-8-sig").strip()
            self.data = json.loads(text or "{}", object_pairs_hook=unique_keys)
        except (ValueError, RecursionError) as error:
            raise self._broken(f"it is not valid JSON in UTF-8 ({error})") from None
        if not isinstance(self.data, dict) or not isinstance(self.data.get("hooks", {}), dict):
            raise self._broken("expected an object, with an object under `hooks`")
        for event, groups in self.data.get("hooks", {}).items():
            if not isinstance(groups, list) or not all(map(_is_group, groups)):
                raise self._broken(f"expected a list of objects with `hooks` under hooks.{event}")

    def own_hooks(self, host: Host) -> list[OwnHook]:
        return [
            OwnHook(event, group.get("matcher"), handler, command)
            for event, groups in self.data.get("hooks", {}).items()
            for group in groups
            for handler in group["hooks"]
            if (command := read_command(handler.get("command"), host))
        ]

    def setup(self, host: Host, default_store: str) -> Setup:
        """The options of the installed hook."""
        name, *rest = self.own_hooks(host)[0].command.words
        options: list[str] = []
        for word in rest:  # One written by hand may part an option from its value.
            if options and not word.startswith("-"):
                options[-1] += f"={word}"
            else:
                options.append("--policy" if word == "-p" else word)
        if not any(each.startswith("--store=") for each in options):
            options.append(f"--store={default_store}")
        return Setup.of([name, *options])

    def install(self, setup: Setup) -> bool:
        """Takes the place of an earlier install. Returns whether the file changed."""
        handler = {
            "type": "command",
            "command": hook_command(setup),
            "timeout": TIMEOUT_SECONDS,
            "onFailure": "block",
        }
        own = {}
        for event in setup.events:
            matcher = matcher_for(event)
            own[event] = {**({"matcher": matcher} if matcher else {}), "hooks": [handler]}
        return self._put(setup.host, own)

    def uninstall(self, host: Host) -> bool:
        """Returns whether the file changed. One that held nothing else is removed."""
        is_changed = bool(self.own_hooks(host)) and self._put(host, {})
        if is_changed and not self.data and not self.path.is_symlink():
            self.path.unlink()
        return is_changed

    def _put(self, host: Host, own: dict[str, dict[str, Any]]) -> bool:
        before, hooks = self.data.get("hooks", {}), {}
        for event in {**before, **own}:
            groups = _with_group(before.get(event, []), own.get(event), host)
            if groups or not before[event]:
                hooks[event] = groups
        if hooks == before:
            return False
        self.data["hooks"] = hooks
        if not hooks:
            del self.data["hooks"]
        old = self._content or b""
        indent = found[1].decode() if (found := re.search(rb'\n([ \t]+)"', old)) else "  "
        text = json.dumps(self.data, indent=indent, ensure_ascii=False)
        text += "\n" * (old.endswith(b"\n") or not old)
        if b"\r\n" in old:
            text = text.replace("\n", "\r\n")
        self.path.resolve().parent.mkdir(parents=True, exist_ok=True)
        # Half a surrogate pair goes back as the escape that it came as.
        replace_file(self.path, self._content, text.encode(errors="backslashreplace"))
        return True

    def _broken(self, problem: str) -> GuardError:
        return GuardError(f"{self.path} was left as it is: {problem}")


def _is_group(group: object) -> bool:
    handlers = group.get("hooks") if isinstance(group, dict) else None
    return isinstance(handlers, list) and all(isinstance(each, dict) for each in handlers)


def _with_group(groups: list[Any], own: dict[str, Any] | None, host: Host) -> list[Any]:
    """Other hooks keep their places where they can, because Codex trusts a hook by its place."""
    merged: list[Any] = []
    for group in groups:
        others = [each for each in group["hooks"] if not read_command(each.get("command"), host)]
        if others == group["hooks"]:
            merged.append(group)
        elif others:
            merged.append({**group, "hooks": others})
        elif own and own not in merged:
            merged.append(own)
    return merged if not own or own in merged else [*merged, own]


def shipped_policy(project: Path, settings: Path, store: Path | None) -> str:
    """With one project's paths. Each of those stands on one line of the file, by its anchor."""
    # The usual settings are known by their folder: not every settings.json is the host's.
    is_usual = re.search(r"/(\.claude/settings[^/]*|\.codex/hooks\.json)$", str(settings))
    store = store or shared_key_file()  # All that a store on a server keeps on this machine.
    named = [file for file in (store, None if is_usual else settings) if file]
    code = [Path(sys.prefix).resolve(), Path(__file__).resolve().parents[2]]
    values = {
        "project": {"folder": str(project)},
        "home": {"folder": str(Path.home())},
        "own_names": [file.name.lower() for file in named],
        "own_code": [str(folder) for folder in code if not project.is_relative_to(folder)],
        # Beside a SQLite file lie its log and its key, with longer names.
        "own_store": f"{_as_glob(store)}*",
        # An absolute glob would also refuse a bare `settings.json`, which could be in any folder.
        "own_settings": "**" * bool(is_usual) + _as_glob(settings),
    }
    text = resources.files(__package__).joinpath("policy.yaml").read_text("utf-8")
    lines = re.compile(rf"&({'|'.join(values)}) .*")
    return lines.sub(lambda at: f"&{at[1]} {json.dumps(values[at[1]], ensure_ascii=False)}", text)


def _as_glob(path: Path) -> str:
    return re.sub(r"[*?\[{]", r"[\g<0>]", str(path.resolve()))
