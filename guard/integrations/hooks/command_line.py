"""The installed command: one line that means the same to sh, PowerShell and cmd.

Which of them runs it is up to the host. Codex takes the session's shell, and Claude Code on
Windows takes Git Bash if it is there.
"""

import re
import shlex
import sys
from pathlib import Path, PurePath
from typing import NamedTuple

from guard.integrations.hooks import client
from guard.integrations.hooks.answering import Setup
from guard.integrations.hooks.hosts import Host

# Any failure becomes status 2, without which an older host runs the call. `$?` is 0 after a
# success in sh, where `$true` is empty, and in PowerShell it is `$true`. `|| exit 2` is sh's alone.
_OR_BLOCK = f"{client.END} exit $((2*!!($?-$true+0)))"
# With -E and -P, Python looks for no module in the working folder or on PYTHONPATH.
_FLAGS = "-E -P -S"
_CLIENT = "/guard/integrations/hooks/client.py"


class Installed(NamedTuple):
    """A hook's command, as it stands in a host's settings."""

    programs: list[str]
    """The files that it runs: Python and the client, or else what runs `guard hook`."""
    words: list[str]
    """The host's name, and the options."""
    is_quick: bool


def hook_command(setup: Setup) -> str:
    python, script = _quoted(PurePath(sys.executable)), _quoted(Path(client.__file__).absolute())
    return " ".join([python, _FLAGS, script, *map(_escaped, setup.words()), _OR_BLOCK])


def read_command(command: object, host: Host) -> Installed | None:
    """Also one of an earlier release, or written by hand, which would decide each call again."""
    try:
        words = shlex.split(str(command))
    except ValueError:
        return None
    names = [re.split(r"[/\\]", word)[-1].removesuffix(".exe") for word in words]
    end = next((at for at, word in enumerate(words) if word in (client.END, "||")), len(words))
    for at, word in enumerate(words):
        if word.endswith(_CLIENT) and names[at + 1 : at + 2] == [host.name]:
            try:
                return Installed(
                    [words[0], word], [*map(client.unescaped, words[at + 1 : end])], True
                )
            except (ValueError, OverflowError):
                return Installed([words[0], word], [host.name], True)
        if names[at : at + 3] == ["guard", "hook", host.name]:
            return Installed(words[:1], words[at + 2 : end], False)
    return None


def _escaped(word: str) -> str:
    return re.sub(r"[^\w./:=-]", lambda found: f"+{ord(found[0]):X}+", word)


def _quoted(path: PurePath) -> str:
    """The root stays bare, because to PowerShell a line that starts with a quote is just text."""
    root, slash, rest = path.as_posix().partition("/")
    if re.fullmatch(r"[\w./-]*", rest):
        return root + slash + rest
    # Only cmd lacks single quotes, and of these characters a Windows path may hold just two.
    parts = re.split(r'([$`"\\“”„]+)', rest)
    return (
        root + slash + "".join(f"'{e}'" if at % 2 else f'"{e}"' for at, e in enumerate(parts) if e)
    )
