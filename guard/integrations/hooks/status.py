"""`guard hook status`: whether an install would really check a host's calls."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from guard.api.core import core_of
from guard.common.errors import GuardError
from guard.integrations.hooks import client, resident
from guard.integrations.hooks.answering import Setup, store_file
from guard.integrations.hooks.command_line import Installed
from guard.integrations.hooks.hosts import Host
from guard.integrations.hooks.settings import Settings, imported_folders, matcher_for, usual_files
from guard.store import SqlStore

_AGAIN = "run `guard hook install` again"


class Check(NamedTuple):
    level: Literal["ok", "note", "FAULT"]
    subject: str
    text: str


def checks(host: Host, settings: Settings, default_store: str) -> Iterator[Check]:
    """Runs nothing that the settings name: they may have come with a repository."""
    hooks = settings.own_hooks(host)
    command = hooks[0].command
    try:
        setup = settings.setup(host, default_store)
    except GuardError as error:
        yield Check("FAULT", "settings", f"{settings.path}: {error}")
        return
    faults = [*_settings_faults(setup, settings)]
    yield from (Check("FAULT", "settings", each) for each in faults)
    yield from [Check("ok", "settings", str(settings.path))] * (not faults)
    yield from _interpreter(command)
    yield _policy(setup)
    yield _store(setup.store)
    yield _resident(setup, command)
    yield _version(host)


def _settings_faults(setup: Setup, settings: Settings) -> Iterator[str]:
    hooks = settings.own_hooks(host := setup.host)
    for event in setup.events:
        matchers = [each.matcher for each in hooks if each.event == event]
        if not any(each in (None, "", "*", matcher_for(event)) for each in matchers):
            yield f"no hook sees every {event} event; {_AGAIN}"
        elif matchers[1:]:
            yield f"{event} has the hook twice; {_AGAIN}"
    if any(each.command != hooks[0].command for each in hooks):
        yield f"the events have different commands; {_AGAIN}"
    for handler in (each.handler for each in hooks):
        timeout = handler.get("timeout", 600)
        if not isinstance(timeout, (int, float)) or timeout < setup.deadline + 5:
            yield f"the host's timeout may come before the hook's own deadline; {_AGAIN}"
        elif handler.get("onFailure") != "block" or handler.keys() & {"async", "if", "once"}:
            yield f"a call may run though the hook has failed or not answered; {_AGAIN}"
        else:
            continue
        break
    for each in dict.fromkeys([settings.path, *usual_files(host)]):
        if Settings(each).data.get("disableAllHooks"):
            yield f"{each} sets disableAllHooks, so no call is checked"


def _interpreter(command: Installed) -> Iterator[Check]:
    python, *scripts = command.programs
    if gone := [python] * (not shutil.which(python)) + [
        e for e in scripts if not Path(e).is_file()
    ]:
        yield Check("FAULT", "python", f"{gone[0]} has gone, so every call is blocked; {_AGAIN}")
    elif Path(python) != Path(sys.executable):
        yield Check("note", "python", f"{python}, but these checks ran in {sys.executable}")
    elif folders := imported_folders(Path.cwd()):
        yield Check("FAULT", "python", f"it imports from {folders[0]}, which the agent may edit")
    else:
        yield Check("ok", "python", python)


def _policy(setup: Setup) -> Check:
    try:
        with setup._replace(store="memory").open_gate() as gate:
            setup.require_agent(gate)
            version = core_of(gate).policy.version
    except GuardError as error:
        return Check("FAULT", "policy", str(error).partition("\n")[0])
    return Check("ok", "policy", f"{', '.join(map(str, setup.policy))}, version {version}")


def _store(url: str) -> Check:
    file = store_file(url)
    if file and not file.exists():
        return Check("note", "store", f"{file} has gone; the next event makes an empty one")
    try:
        with closing(SqlStore(url, create=False)) as store, store.locked():
            return Check("ok", "store", str(file or "PostgreSQL"))  # Its URL may hold a password.
    except GuardError as error:
        return Check("FAULT", "store", str(error))


def _resident(setup: Setup, command: Installed) -> Check:
    if not command.is_quick:
        return Check("note", "resident", f"this command doesn't use it, and is slow; {_AGAIN}")
    if setup.providers or os.environ.get(client.IDLE_VARIABLE) == "0":
        return Check("note", "resident", "not used: each event is decided in its own process")
    if Path(folder := client.private_folder()).exists() and not client.is_private(folder):
        return Check("FAULT", "resident", f"not used, since {folder} isn't yours alone")
    running = []
    for each in resident.addresses():
        try:
            running.append(f"process {resident.ask_process_id(each)}")
        except TimeoutError:
            return Check("note", "resident", "it doesn't answer; the next event replaces it")
        except OSError:
            continue  # It has been killed.
    return Check("ok", "resident", ", ".join(running) or "not running; the next event starts it")


def _version(host: Host) -> Check:
    if not host.tested:
        return Check(
            "note", "host", f"{host.name} runs a call if its hook is killed or can't start"
        )
    try:
        program = shutil.which(host.name) or host.name
        said = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20
        )
    except (OSError, subprocess.SubprocessError):
        said = b""
    if not (found := re.search(r"\d+(\.\d+)+", said.decode(errors="replace"))):
        return Check("note", "host", f"`{host.name} --version` gave no version to check")
    name, version = f"{host.name} {found[0]}", _numbers(found[0])
    if version < _numbers(host.fails_open_before):
        problem = "runs a call whose hook is killed or times out"
        return Check("FAULT", "host", f"{name} {problem}; upgrade to {host.tested} or later")
    if version < _numbers(host.tested):
        doubt = f"only {host.tested} has been seen to block a call whose hook is killed"
        return Check("note", "host", f"{name} is older than the tested version; {doubt}")
    return Check("ok", "host", name)


def _numbers(version: str) -> list[int]:
    return [int(each) for each in version.split(".")]
