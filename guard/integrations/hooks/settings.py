"""What `guard hook install` writes: the hooks in a host's settings, and a first policy."""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from guard.common.errors import GuardError
from guard.common.files import replace_file
from guard.integrations.hooks.hosts import Host
from guard.store.keys import shared_key_file
from worldstate_providers.exact import unique_keys

# Twice the time that the store waits for its lock.
TIMEOUT_SECONDS = 60
# With -E and -P, Python looks for no module in the working folder or on PYTHONPATH.
_PYTHON = (sys.executable, "-E", "-P")
DEFAULT_POLICY = ".sealguard/policy.yaml"


def hook_command(host: Host, options: Sequence[str]) -> str:
    words = [*_PYTHON, "-m", "guard", "hook", host.name, *options]
    # A host that doesn't know `onFailure` runs the call after any status but 2.
    return f"{shlex.join(words)} || exit 2"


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

    def install(self, host: Host, command: str) -> bool:
        """Takes the place of an earlier install. Returns whether the file changed."""
        hooks = dict(self.data.get("hooks", {}))
        handler = {
            "type": "command",
            "command": command,
            "timeout": TIMEOUT_SECONDS,
            "onFailure": "block",
        }
        for event in host.events:
            matcher = "fork" if event == "SessionStart" else "*" if "Tool" in event else None
            own = {**({"matcher": matcher} if matcher else {}), "hooks": [handler]}
            hooks[event] = _with_group(hooks.get(event, []), own, host)
        if hooks == self.data.get("hooks"):
            return False
        self.data["hooks"] = hooks
        text = json.dumps(self.data, indent=2, ensure_ascii=False) + "\n"
        if self._content and b"\r\n" in self._content:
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


def _with_group(groups: list[Any], own: dict[str, Any], host: Host) -> list[Any]:
    """Other hooks keep their places where they can, because Codex trusts a hook by its place."""
    merged: list[Any] = []
    for group in groups:
        others = [each for each in group["hooks"] if not _is_ours(each, host)]
        if others == group["hooks"]:
            merged.append(group)
        elif others:
            merged.append({**group, "hooks": others})
        elif own not in merged:
            merged.append(own)
    return merged if own in merged else [*merged, own]


def _is_ours(handler: dict[str, Any], host: Host) -> bool:
    """Also one written by hand, which would otherwise decide each call a second time."""
    try:
        words = shlex.split(str(handler.get("command", "")))
    except ValueError:
        return False
    names = [word.rpartition("/")[2] for word in words]
    return any(names[at : at + 3] == ["guard", "hook", host.name] for at in range(len(names)))


def shipped_policy(project: Path, settings: Path, store: Path | None) -> str:
    """With one project's paths. Each of those stands on one line of the file, by its anchor."""
    # The usual settings are known by their folder: not every settings.json is the host's.
    is_usual = re.search(r"/(\.claude/settings[^/]*|\.codex/hooks\.json)$", str(settings))
    store = store or shared_key_file()  # All that a store on a server keeps on this machine.
    named = [file for file in (store, None if is_usual else settings) if file]
    code = [Path(sys.prefix).resolve(), Path(__file__).resolve().parents[2]]
    values = {
        "project": {"folder": str(project)},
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
