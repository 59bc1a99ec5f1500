"""The official client and conformance suite, through the proxy to real servers."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import mcp_types as types
import pytest
from click.testing import CliRunner
from mcp import Client, MCPError

from guard.cli import main
from tests.conftest import missing_server
from tests.mcp_gate.support import ERAS, Place, listening, over_stdio, said, until

pytestmark = [pytest.mark.integration, pytest.mark.anyio]

TOOLS = Path(__file__).parents[2] / ".tools/mcp"
PACKAGES = TOOLS / "node_modules"
NODE = PACKAGES / ".bin/node"
FILESYSTEM = [NODE, PACKAGES / ".bin/mcp-server-filesystem"]
EVERYTHING = [NODE, PACKAGES / ".bin/mcp-server-everything"]
GIT = [TOOLS / "git/bin/mcp-server-git"]
SPECIMEN = [sys.executable, Path(__file__).with_name("mcp_specimen.py")]
# The everything server has a tool that shows its environment, and no option for its address.
BARE = {"PATH": os.environ["PATH"]}
ON_LOOPBACK = """data:text/javascript,import {Server} from "net";
const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  const announce = () => console.log(`listening on http://127.0.0.1:${this.address().port}/mcp`);
  return listen.call(this, 0, "127.0.0.1", announce);
};"""
OVER_STDIO = {"everything": EVERYTHING, "specimen": SPECIMEN}
OVER_HTTP = {
    "everything": [NODE, "--import", ON_LOOPBACK, EVERYTHING[1], "streamableHttp"],
    "specimen": [*SPECIMEN, "http"],
}


@pytest.fixture(autouse=True)
def _installed():
    if not any(TOOLS.glob("installed-*")):
        missing_server("run tests/integration/setup_mcp.sh")


@pytest.fixture
def anyio_backend():
    return "asyncio"


def granting(folder, *entries):
    return Place(folder, {"agents": [{"id": "*", "tools": list(entries)}]})


def tapped(place, server):
    """The proxy, with a copy kept of every byte that it sends the server."""
    tap = ["sh", "-c", 'tee -a "$0" | "$@"', place.folder / "sent", *server]
    return over_stdio(place.proxy("--", *tap))


def sent(place):
    return (place.folder / "sent").read_text()


def calls_sent(place):
    messages = map(json.loads, sent(place).splitlines())
    return [each["params"]["name"] for each in messages if each.get("method") == "tools/call"]


async def names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


@pytest.mark.parametrize("era", ERAS)
async def test_the_filesystem_server(tmp_path, era):
    files = tmp_path / "files"
    (notes := files / "notes").mkdir(parents=True)
    (files / "secret").write_text("hunter2")
    (notes / "link").symlink_to(files / "secret")
    in_notes = {"path": {"roots": str(notes), "resolve_symlinks": True}}
    place = granting(
        tmp_path,
        {"name": "{read_text_file,write_file}", "action": "allow", "constraints": in_notes},
    )
    note = {"path": f"{notes}/a.txt"}
    async with Client(tapped(place, [*FILESYSTEM, files]), mode=era) as client:
        assert await names(client) == {"read_text_file", "write_file"}
        for tool, arguments in [
            ("write_file", {"path": f"{notes}/../secret", "content": "refused"}),
            ("read_text_file", {"path": f"{notes}/link"}),
            ("move_file", {"source": f"{files}/secret", "destination": f"{notes}/refused"}),
        ]:
            assert said(await client.call_tool(tool, arguments)).startswith("The call is denied.")
        assert not (await client.call_tool("write_file", {**note, "content": "北京"})).is_error
        assert said(await client.call_tool("read_text_file", note)) == "北京"
    assert calls_sent(place) == ["write_file", "read_text_file"]
    assert "refused" not in sent(place)
    assert {each.name for each in files.rglob("*")} == {"notes", "secret", "link", "a.txt"}
    assert (files / "secret").read_text() == "hunter2"
    assert place.calls() == [("write_file", "succeeded"), ("read_text_file", "succeeded")]


@pytest.mark.parametrize("era", ERAS)
async def test_the_git_server(tmp_path, era):
    def git(*words):
        return subprocess.check_output(["git", "-C", repository, *words], text=True)

    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"ok": "wanted" in params.message})

    (repository := tmp_path / "repository").mkdir()
    git("init", "--quiet", "--initial-branch=main")
    (repository / "a.txt").write_text("a")
    place = granting(
        tmp_path,
        {"name": "git_{status,add}", "action": "allow"},
        {"name": "git_commit", "action": "ask", "preconditions": ["session.done.git_add()"]},
    )
    async with Client(tapped(place, GIT), mode=era, elicitation_callback=answer) as client:

        async def runs(tool, **arguments):
            result = await client.call_tool(tool, {"repo_path": str(repository), **arguments})
            return not result.is_error

        assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[era]
        assert await names(client) == {"git_status", "git_add", "git_commit"}
        assert not await runs("git_commit", message="wanted, but refused as too early")
        assert await runs("git_add", files=["a.txt"])
        assert not await runs("git_commit", message="refused by the user")
        assert await runs("git_commit", message="wanted")
        assert not await runs("git_create_branch", branch_name="refused")
    assert calls_sent(place) == ["git_add", "git_commit"]
    assert "refused" not in sent(place)
    assert git("log", "--all", "--format=%s %D") == "wanted HEAD -> main\n"


@pytest.mark.parametrize("era", ERAS)
async def test_the_everything_server(tmp_path, era):
    place = granting(
        tmp_path,
        {"name": "*", "action": "allow"},
        {"name": "{resources/read,prompts/get}", "action": "allow"},
        {"name": "get-env", "action": "deny"},
        {"name": "echo", "deny": "*refused*"},
    )

    async def sample(context, params):
        content = types.TextContent(text="sampled")
        return types.CreateMessageResult(role="assistant", content=content, model="none")

    async def tour(client):
        progress = []

        async def note(done, total, message):
            progress.append(done)

        slow = "trigger-long-running-operation", {"duration": 1, "steps": 2}
        seen = [
            await client.call_tool(*slow, progress_callback=note),
            await client.call_tool("echo", {"message": "北\u2028京"}),
            await client.call_tool("get-tiny-image", {}),
            await client.call_tool("get-structured-content", {"location": "Chicago"}),
            await client.call_tool("trigger-sampling-request", {"prompt": "Hello"}),
        ]
        assert not any(each.is_error for each in seen)
        assert progress[0] == 1
        resources = await client.list_resources()
        document = await client.read_resource(resources.resources[0].uri)
        return [*seen, resources, document, await client.get_prompt("simple-prompt")]

    async with Client(over_stdio(EVERYTHING), mode=era, sampling_callback=sample) as client:
        expected, all_names = await tour(client), await names(client)
    async with Client(tapped(place, EVERYTHING), mode=era, sampling_callback=sample) as client:
        assert await tour(client) == expected
        assert all_names ^ await names(client) == {"get-env"}
        assert (await client.call_tool("get-env", {})).is_error
        assert (await client.call_tool("echo", {"message": "refused"})).is_error
    assert len(calls_sent(place)) == 5
    assert "refused" not in sent(place)


async def test_the_everything_servers_side_doors(tmp_path):
    documents = "demo://resource/static/document"
    reads = {
        "name": "resources/read",
        "allow": f"{documents}/*",
        "deny": f"{documents}/features.md",
    }
    links = {"name": "get-resource-links", "action": "allow", "forbid_if": ["args.count > 2"]}
    echo = {"name": "echo", "action": "allow", "forbid_if": ['session.saw("private")']}
    place = granting(tmp_path, reads | {"returns": {"labels": ["private"]}}, links, echo)
    place.options += ["--session", "desk"]
    async with (
        Client(tapped(place, EVERYTHING)) as reader,
        Client(tapped(place, EVERYTHING)) as other,
    ):
        for arguments in ({}, {"count": "1"}, {"count": 1, "refused": True}):
            assert (await reader.call_tool(links["name"], arguments)).is_error
        assert not (await reader.call_tool(links["name"], {"count": 1})).is_error
        for name in ("features.md", "a/../features.md", "%2e/features.md", "feat\nures.md"):
            with pytest.raises(MCPError):
                await reader.read_resource(f"{documents}/{name}")
        with pytest.raises(MCPError, match="prompts/get"):
            await reader.get_prompt("simple-prompt")
        assert not (await other.call_tool("echo", {"message": "before"})).is_error
        assert (await reader.read_resource(f"{documents}/architecture.md")).contents
        assert (await other.call_tool("echo", {"message": "refused"})).is_error
    assert not any(each in sent(place) for each in ("refused", "ures.md", "simple-prompt"))


@pytest.mark.filterwarnings("ignore:resources.subscribe is removed")
@pytest.mark.parametrize("only_waits", [False, True])
async def test_the_everything_servers_lost_session_is_renewed(tmp_path, only_waits):
    place, heard = granting(tmp_path, {"name": "*", "action": "allow"}), []
    document = "demo://resource/static/document/features.md"

    async def hear(message):
        heard.append(type(message))

    with listening(OVER_HTTP["everything"], env=BARE) as url:
        port = url.split(":")[-1].removesuffix("/mcp")
    again = [str(each).replace("(this, 0,", f"(this, {port},") for each in OVER_HTTP["everything"]]
    with ExitStack() as first:
        first.enter_context(listening(again, env=BARE))
        logged = "sh", "-c", 'exec "$@" 2> "$0"', (log := tmp_path / "log")
        proxy = over_stdio([*logged, *place.proxy("--upstream", url)])
        async with Client(proxy, mode="legacy", message_handler=hear) as client:
            await client.call_tool("echo", {"message": "one"})
            await client.session.subscribe_resource(document)
            first.close()
            with listening(again, env=BARE):
                if only_waits:
                    await until(lambda: "initialised again" in log.read_text())
                assert said(await client.call_tool("echo", {"message": "two"})) == "Echo: two"
                await client.call_tool("toggle-subscriber-updates", {})
                await until(lambda: types.ResourceUpdatedNotification in heard)
    assert [status for _, status in place.calls() if status != "released"] == ["succeeded"] * 3


@pytest.mark.parametrize(
    "server", [[*FILESYSTEM, "."], GIT, EVERYTHING], ids=["filesystem", "git", "everything"]
)
async def test_a_draft_from_each_server_validates(tmp_path, server):
    async with Client(over_stdio(server)) as client:
        listed = (await client.list_tools()).model_dump_json(by_alias=True)
    (tools := tmp_path / "tools.json").write_text(listed)
    policy = tmp_path / "policy.yaml"
    command = [sys.executable, "-m", "guard", "init", policy, "--from-mcp", "--", *server]
    subprocess.run(command, check=True, cwd=tmp_path)
    result = CliRunner().invoke(main, ["validate", str(policy), "--strict", f"--tools={tools}"])
    assert result.output == f"{policy}: ok\n"


def passed_checks(release, url, folder):
    program = [NODE, PACKAGES / f"conformance-{release}/dist/index.js"]
    command = [*program, "server", "--url", url, "--suite", "all", "--output-dir", folder]
    subprocess.run(command, env=BARE, capture_output=True, timeout=900)
    statuses = {}
    for file in folder.glob("*/checks.json"):
        scenario = file.parent.name.removeprefix("server-").rsplit("-", 6)[0]
        for check in json.loads(file.read_text()):
            statuses.setdefault((scenario, check["id"]), set()).add(check["status"])
    return {check for check, seen in statuses.items() if seen - {"INFO"} == {"SUCCESS"}}


@pytest.mark.parametrize(
    ("server", "release", "transport", "at_least"),
    [
        ("everything", "legacy", "http", 10),
        ("everything", "legacy", "stdio", 10),
        ("specimen", "modern", "http", 150),
        ("specimen", "modern", "stdio", 150),
    ],
)
def test_what_conforms_directly_conforms_through_the_proxy(
    tmp_path, server, release, transport, at_least
):
    place = granting(tmp_path, {"name": "*", "action": "allow"})
    with listening(OVER_HTTP[server], env=BARE) as url:
        direct = passed_checks(release, url, tmp_path / "direct")
        upstream = ["--upstream", url] if transport == "http" else ["--", *OVER_STDIO[server]]
        with listening(place.proxy("--listen", 0, *upstream), env=BARE) as proxy:
            proxied = passed_checks(release, proxy, tmp_path / "proxied")
    print(f"{len(direct)} checks pass directly, and {len(proxied)} through the proxy")
    assert len(direct) >= at_least
    assert sorted(direct - proxied) == []
