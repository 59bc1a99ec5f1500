"""The console in Chromium, against a real server."""

import json

import pytest
from playwright.sync_api import Error, expect

from tests.console.support import POLICY
from tests.server.support import ADMIN, AUDITOR, HOST, INTERN, MANAGER

MARKUP = "<img src=x onerror=alert(1)><b id=planted>"
PAGES = ("overview", "decisions", "approvals", "sessions", "policy", "history", "aliases")


def go(page, address):
    before = page.query_selector("main")
    page.evaluate("address => { location.hash = `#/${address}` }", address)
    before.wait_for_element_state("hidden")
    page.wait_for_selector("main[aria-busy=false]:not(:has([aria-busy=true]))")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def test_edit_shadow_apply_approve_and_roll_back(own, visit, tmp_path):
    page = visit(own, HOST)
    expect(page.get_by_role("heading", name="No decisions yet")).to_be_visible()
    refund, wire = {"tool": "refund", "arguments": {"amount": 250}}, {"tool": "wire", "user": "ann"}
    assert own.ask("decide", refund)["decision"] == "deny"
    assert own.ask("decide", wire)["reason"] == "approval_required"

    page.get_by_role("link", name="Policy", exact=True).click()
    editor = page.get_by_label("Policy text")
    editor.fill(POLICY.replace("forbid_if", "forbid_iff"))
    problem = page.locator(".problems button", has_text="did you mean 'forbid_if'")
    expect(problem).to_contain_text("Line 10:9")
    expect(page.locator(".line").nth(9)).to_have_attribute("data-tone", "deny")
    expect(page.get_by_role("button", name="Apply…")).to_be_disabled()
    problem.click()
    page.keyboard.press("Delete")
    assert editor.input_value() == POLICY.replace("forbid_if", "orbid_iff")

    draft = POLICY.replace("> 100", "> 500").replace("shop-1", "shop-2")
    editor.fill(draft)
    expect(page.get_by_text("Valid draft")).to_be_visible()
    assert page.locator(".line").all_text_contents() == draft.split("\n")
    press(page, "Shadow run")
    press(page, "Run the shadow")
    expect(page.locator(".tallies div").first).to_have_text("1Newly allowed")
    expect(page.locator(".panel li", has_text='{"amount":250}')).to_contain_text("DeniedAllowed")
    analysis = page.locator(".panel .notice", has_text="Analysis found a call")
    expect(analysis.locator(".arguments")).to_contain_text("amount")

    press(page, "Apply…")
    dialog = page.get_by_role("dialog")
    press(dialog, "Apply")
    risky = dialog.locator("li", has_text="High risk").get_by_label("Accept")
    expect(risky).to_be_focused()
    assert (tmp_path / "policy.yaml").read_text() == POLICY
    risky.check()
    dialog.get_by_label("Note for the history").fill("for the holidays")
    press(dialog, "Apply")
    expect(page.get_by_text("The policy is now shop-2.")).to_be_visible()
    assert (tmp_path / "policy.yaml").read_text() == draft
    assert own.ask("decide", refund)["decision"] == "allow"

    page.get_by_role("link", name="Approvals").click()
    page.get_by_label("Your name").fill("maria")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("needs the role manager")
    page.get_by_label("I hold the role manager").check()
    press(page, "Approve")
    expect(page.get_by_text("Answered by maria")).to_be_visible()
    assert own.ask("decide", wire)["decision"] == "allow"

    page.get_by_role("link", name="History").click()
    expect(page.locator(".timeline li").first).to_contain_text("for the holidays")
    press(page, "Roll back…")
    expect(dialog).to_contain_text("from shop-2 to shop-1")
    press(dialog, "Roll back")
    expect(page.locator(".timeline li").first).to_contain_text("shop-1Rolled backIn force")
    assert (tmp_path / "policy.yaml").read_text() == POLICY
    assert own.ask("decide", refund)["decision"] == "deny"

    (tmp_path / "policy.yaml").write_text("agents: [")
    press(page, "Reload the file")
    expect(page.get_by_role("alert")).to_contain_text("The last good one stays in force")


def test_markup_is_text_on_every_page(own, visit):
    who = {"agent_id": MARKUP, "user": MARKUP}
    own.ask("open_session", {"session": MARKUP, "goal": MARKUP, **who})
    call = {"arguments": {"amount": 1, "note": MARKUP, MARKUP: [MARKUP]}, "session": MARKUP}
    paid = own.ask("decide", {"tool": "pay", **call})
    for tool in ("wire", f"refund{MARKUP}"):
        own.ask("decide", {"tool": tool, **call})
    draft = POLICY.replace("shop-1", json.dumps(MARKUP))
    review = own.ask("validate_draft", {"draft": draft})
    accepted = [each["id"] for each in review["changes"]]
    applied = {"draft": draft, "base": review["base"], "accepted": accepted, "note": MARKUP}
    own.ask("approve_draft", applied)
    page = visit(own, ADMIN)

    def holds_text(selector):
        expect(page.locator(selector)).to_contain_text(MARKUP)
        assert page.locator("#planted, img[src=x]").count() == 0

    for address in (*PAGES, f"decisions/{paid['decision_id']}"):
        go(page, address)
        holds_text("main")
    holds_text(".graph")
    page.get_by_role("link", name="Try in the playground").click()
    press(page, "Decide")
    holds_text(".outline")
    page.get_by_label("Policy text").fill(draft.replace("limit: 100", "limit: 0"))
    press(page, "Shadow run")
    press(page, "Run the shadow")
    holds_text(".panel")
    page.get_by_label("Policy text").fill(f"{json.dumps(MARKUP)}: 1")
    expect(page.locator(".problems")).to_contain_text("<img src=x")
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("markup => { document.body.innerHTML = markup }", MARKUP)


def test_an_approval_shows_exactly_what_would_run(shared, visit):
    arguments = {
        "file": "a\u202efdp.exe\u200b\U000e0041\u3164",
        "to": "p\u0430y  me\n",
        "amount": 9007199254740993,
        "as_text": "17",
        "__proto__": {"long": "x" * 5000 + "END"},
        "pin": "never-shown",
    }
    asked = shared.ask("decide", {"tool": "wire", "arguments": arguments})
    page = visit(shared, INTERN)
    go(page, f"approvals?id={asked['approval_id']}")
    shown = page.locator(".arguments")
    assert shown.locator(".unseen").all_inner_texts() == ["U+202E", "U+200B", "U+E0041", "U+3164"]
    assert shown.locator(".look-alike").all_inner_texts() == ["\u0430"]
    assert shown.locator(".literal").all_inner_texts() == ["9007199254740993"]
    assert {"17", "p\u0430y  me\n", "x" * 5000 + "END"} < {
        *shown.locator(".string").all_inner_texts()
    }
    expect(shown).to_contain_text("pinRedacted by the policy")
    expect(page.get_by_text("invisible, direction-changing")).to_be_visible()
    assert "never-shown" not in page.content()
    assert "\u202e" not in page.content()


def test_names_and_word_order_cannot_mislead(shared, visit):
    arguments = {"from": 1, "to ": 2, "[0]": 3, "run": "cp \u05d0 \u05d1", "z": "a" + "\u0301" * 6}
    asked = shared.ask("decide", {"tool": "wire", "arguments": arguments, "user": "m\u0430x"})
    page = visit(shared, INTERN)
    go(page, f"approvals?id={asked['approval_id']}")
    assert page.locator("dt .string").all_inner_texts() == ["[0]", "to "]
    source, target = (each.bounding_box()["x"] for each in page.locator("bdi").all())
    assert source < target
    assert page.locator(".unseen").all_inner_texts() == ["U+0301"] * 2
    assert page.locator(".facts .look-alike").all_inner_texts() == ["\u0430"]


def test_a_large_call_is_folded_and_opened_before_it_is_approved(own, visit):
    calls = [{"lines": "\n" * 100_000 + "p\u0430y\u202e\U000e0041"}, {"items": [0] * 2000}]
    for arguments in calls:
        own.ask("decide", {"tool": "wire", "arguments": arguments})
    page = visit(own, MANAGER)
    assert page.locator("main *").count() < 200
    for card, arguments in zip(page.locator("article").all(), calls, strict=True):
        press(card, "Approve")
        expect(card.get_by_role("alert")).to_contain_text("Open the whole call")
        card.get_by_role("button", name="Show all").click()
        shown = card.locator(".large").text_content()
        assert shown.isascii()
        assert json.loads(shown) == arguments
        press(card, "Approve")
        expect(card).to_contain_text("Answered by maria")


def test_a_rejection_takes_a_note(shared, visit):
    call = {"tool": "wire", "arguments": {"to": "nobody"}}
    page = visit(shared, MANAGER)
    go(page, f"approvals?id={shared.ask('decide', call)['approval_id']}")
    page.get_by_label("Note for the agent").fill("Ask <b>why</b>")
    press(page, "Reject")
    expect(page.locator("article footer")).to_contain_text("Ask <b>why</b>")
    assert "Ask <b>why</b>" in shared.ask("decide", call)["human_readable_guidance"]


def test_an_approval_for_a_session_says_so_afterwards(shared, visit):
    asked = shared.ask("decide", {"tool": "wire", "session": shared.ask("open_session")["session"]})
    shared.ask("approve", {"approval_id": asked["approval_id"], "scope": "session"}, MANAGER)
    page = visit(shared, AUDITOR)
    go(page, f"approvals?id={asked['approval_id']}")
    expect(page.locator("article footer")).to_contain_text("Also for repeats in this session")


def test_every_tab_shows_whom_it_acts_as(shared, visit):
    first = visit(shared, INTERN)
    first.evaluate("sessionStorage.setItem('call', '{}')")
    second = first.context.new_page()
    second.goto(shared.url)
    press(second, "Sign out")
    second.get_by_label("Token").fill(MANAGER)
    press(second, "Sign in")
    expect(first.locator(".me b")).to_have_text("maria")
    assert first.evaluate("sessionStorage.length") == 0


def test_a_draft_on_a_moved_base_is_refused_and_reviewed_again(own, visit, tmp_path):
    page = visit(own, ADMIN)
    go(page, "policy")
    page.get_by_label("Policy text").fill(POLICY.replace("shop-1", "shop-2"))
    press(page, "Apply…")
    stricter = POLICY.replace("> 100", "> 10")
    (tmp_path / "policy.yaml").write_text(stricter)
    own.ask("config_reload")
    dialog = page.get_by_role("dialog")
    press(dialog, "Apply")
    expect(dialog.get_by_role("alert")).to_contain_text("review the change again")
    press(dialog, "Cancel")
    press(page, "Apply…")
    expect(dialog).to_contain_text("Applying it would undo that change")
    expect(dialog.locator("li", has_text="High risk").get_by_label("Accept")).not_to_be_checked()
    assert (tmp_path / "policy.yaml").read_text() == stricter


def test_an_approver_needs_only_a_keyboard(shared, visit):
    call = {"tool": "wire", "arguments": {"by": "keyboard"}}
    asked = shared.ask("decide", call)
    page = visit(shared, MANAGER)
    assert page.locator("nav a").count() == 1
    go(page, f"approvals?id={asked['approval_id']}")
    for _ in range(5):  # Past the two views, the note and Reject.
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Answered by maria")).to_be_visible()
    assert shared.ask("decide", call)["decision"] == "allow"
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_focused()


def test_an_auditor_searches_and_tries_but_changes_nothing(shared, visit):
    for amount in (7, 7000):
        shared.ask("decide", {"tool": "refund", "arguments": {"amount": amount, "for": "Kettle"}})
    page = visit(shared, AUDITOR)
    go(page, "decisions")
    page.get_by_label("Search").fill("kettle")
    expect(page.locator("tbody tr")).to_have_count(2)
    press(page, "Denied")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").click()
    expect(page.locator(".graph")).to_contain_text("args.amount = 7000")
    expect(page.locator(".edges path")).to_have_count(page.locator(".step").count() - 1)
    page.get_by_role("link", name="Try in the playground").click()
    press(page, "Decide")
    expect(page.locator(".answer")).to_have_text("DeniedForbidden")
    expect(page.locator(".plan")).to_contain_text("Lower amount to 100")
    page.get_by_label("Policy text").fill(POLICY.replace("> 100", "> 9000"))
    press(page, "Decide")
    expect(page.locator(".answer")).to_contain_text("Allowed")
    assert page.get_by_role("button", name="Apply…").count() == 0
    page.reload()
    expect(page.get_by_label("Policy text")).to_have_value(POLICY.replace("> 100", "> 9000"))


def test_an_alias_is_accepted_and_a_session_ended(own, visit):
    call = {"tool": "refunds", "arguments": {"amount": 1}}
    own.ask("open_session", {"session": "chat"})
    assert own.ask("decide", call)["reason"] == "unknown_tool"
    page = visit(own, ADMIN)
    go(page, "aliases")
    press(page, "Accept…")
    press(page, "Accept")
    expect(page.get_by_text("The policy is now shop-2.")).to_be_visible()
    assert own.ask("decide", call)["decision"] == "allow"
    assert own.ask("config_history")["history"][0]["by"] == "ops"
    go(page, "sessions")
    press(page, "End")
    press(page, "End the session")
    expect(page.get_by_text("No open sessions")).to_be_visible()
    assert own.ask("decide", {**call, "session": "chat"})["reason"] == "invalid_input"


def test_every_page_fits_a_narrow_screen_in_chinese(shared, visit):
    long = {"tool": "wire", "arguments": {"n" * 200: "v" * 200}, "user": "u" * 200}
    asked = shared.ask("decide", long)
    page = visit(shared, ADMIN, locale="zh-CN", viewport={"width": 360, "height": 700})
    go(page, f"decisions/{asked['decision_id']}")
    expect(page.locator(".outline")).to_contain_text('条目 "wire" 要求审批该调用')
    for address in (*PAGES, f"decisions/{asked['decision_id']}", "aliases"):
        go(page, address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
    expect(page.get_by_role("heading", level=1)).to_have_text("别名")
    press(page, "English")
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("Aliases")
    expect(page.locator("html")).to_have_attribute("lang", "en")
