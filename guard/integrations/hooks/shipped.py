"""The shipped policy for a coding agent, filled in with one project's paths."""

import json
import re
import sys
from importlib import resources
from pathlib import Path

DEFAULT_POLICY = ".sealguard/policy.yaml"


def shipped_policy(project: Path, settings: Path, store: Path | None) -> str:
    """Each value that differs between projects stands on one line of the file, by its anchor."""
    # The usual settings are known by their folder: not every settings.json is the host's.
    is_usual = re.search(r"/(\.claude/settings[^/]*|\.codex/hooks\.json)$", str(settings))
    named = [file for file in (store, None if is_usual else settings) if file]
    code = [Path(sys.prefix).resolve(), Path(__file__).resolve().parents[2]]
    values = {
        "project": {"folder": str(project)},
        "own_names": [file.name.lower() for file in named],
        "own_code": [str(folder) for folder in code if not project.is_relative_to(folder)],
        # SQLite keeps two more files beside its own, with longer names.
        "own_store": f"{_as_glob(store)}*" if store else "**/guard.db*",
        # An absolute glob would also refuse a bare `settings.json`, which could be in any folder.
        "own_settings": "**" * bool(is_usual) + _as_glob(settings),
    }
    text = resources.files(__package__).joinpath("policy.yaml").read_text("utf-8")
    lines = re.compile(rf"&({'|'.join(values)}) .*")
    return lines.sub(lambda at: f"&{at[1]} {json.dumps(values[at[1]], ensure_ascii=False)}", text)


def _as_glob(path: Path) -> str:
    return re.sub(r"[*?\[{]", r"[\g<0>]", str(path.resolve()))
