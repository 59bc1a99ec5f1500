import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import missing_server
from tests.console.support import POLICY
from tests.server.support import Server

_QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)
_PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For tests that leave the policy alone."""
    with Server(tmp_path_factory.mktemp("console"), policy=POLICY) as running:
        yield running


@pytest.fixture
def own(tmp_path):
    with Server(tmp_path, policy=POLICY) as running:
        yield running


# Playwright keeps an event loop running in this thread, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing_server("chromium is not on PATH")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def visit(browser):
    """Opens a signed-in page. A script's error, or a request to another server, fails the test."""
    contexts, faults = [], []

    def signed_in(server, token, **options):
        contexts.append(browser.new_context(**{"locale": "en", **options}))
        page = contexts[-1].new_page()
        page.set_default_timeout(_PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
        page.goto(server.url)
        page.locator("input:focus").fill(token)
        page.keyboard.press("Enter")
        page.wait_for_selector("main[aria-busy=false]")
        return page

    yield signed_in
    for context in contexts:
        context.close()
    assert not faults
