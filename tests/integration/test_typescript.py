"""The TypeScript client, packed and installed as a user would, on Node against a real server."""

import os
import shutil
import subprocess

import pytest

from tests.conftest import missing_server
from tests.server.support import HOST, Server
from tests.test_docs import ROOT, blocks_in

pytestmark = pytest.mark.integration

CLIENT = ROOT / "clients/typescript"
PAGE = list(blocks_in((ROOT / "docs/typescript.md").read_text("utf-8")))


def run(*command, cwd, **variables):
    if not (CLIENT / "node_modules").is_dir():
        missing_server("run tests/integration/setup_typescript.sh")
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_client(tmp_path):
    shutil.copy(CLIENT / "test/client.test.ts", tmp_path)
    policy, example = (each.text for each in PAGE if each.language in ("yaml", "ts"))
    (tmp_path / "example.ts").write_text(example)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run("npm", "pack", "--pack-destination", tmp_path, cwd=CLIENT)
    run("npm", "install", "--no-audit", "--offline", *tmp_path.glob("*.tgz"), cwd=tmp_path)
    run(
        *(CLIENT / "node_modules/.bin/tsc", "--strict", "--module", "nodenext", "--types", "node"),
        *("--typeRoots", CLIENT / "node_modules/@types", "client.test.ts", "example.ts"),
        cwd=tmp_path,
    )
    for served, command, expected in (
        (CLIENT / "test/policy.yaml", ["--test", "client.test.js"], "fail 0"),
        (policy, ["example.js"], "Refunded 60 on order 17\nbudget_exceeded\n"),
    ):
        with Server(tmp_path, policy=served, store="memory") as server:
            variables = {"SEALGUARD_URL": server.url, "SEALGUARD_TOKEN": HOST}
            assert expected in run("node", *command, cwd=tmp_path, **variables)


def test_its_types_are_those_of_the_openapi_file(tmp_path):
    with Server(tmp_path) as server:
        (tmp_path / "openapi.json").write_text(server.client.get("/openapi.json").text)
    (tmp_path / "src").mkdir()
    shutil.copy(CLIENT / "package.json", tmp_path)
    (tmp_path / "node_modules").symlink_to(CLIENT / "node_modules")
    run("npm", "run", "generate", "openapi.json", cwd=tmp_path)
    generated, kept = ((each / "src/schema.ts").read_text() for each in (tmp_path, CLIENT))
    assert generated == kept, "run `npm run generate http://127.0.0.1:8787/openapi.json`"
