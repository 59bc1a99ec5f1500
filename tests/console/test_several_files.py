"""The console's editor and history, for a policy of several files."""

from playwright.sync_api import expect

from tests.console.test_browser import go, press
from tests.includes.support import PAY, ROOT, write
from tests.server.support import HOST, Server


def test_choose_edit_and_roll_back_an_included_file(visit, tmp_path):
    root = write(tmp_path, {"policy.yaml": ROOT, "teams/pay.yaml": PAY})
    with Server(tmp_path, policy=root) as server:
        page = visit(server, HOST)
        go(page, "policy")
        editor, dialog = page.get_by_label("Policy text"), page.get_by_role("dialog")
        editor.fill(draft := ROOT + "define: {big: 1}\n")
        page.get_by_label("File", exact=True).select_option("teams/pay.yaml")
        expect(editor).to_have_value(PAY)
        editor.fill(PAY + "sessions: 1\n")
        expect(page.locator(".problems")).to_contain_text("Line 7:")
        editor.fill(looser := PAY.replace("100", "900"))
        expect(page.get_by_text("Valid draft")).to_be_visible()
        press(page, "Apply…")
        dialog.get_by_label("Accept").check()
        press(dialog, "Apply")
        expect(page.get_by_role("status").filter(has_text="In force")).to_be_visible()
        assert [e.read_text() for e in (root, tmp_path / "teams/pay.yaml")] == [ROOT, looser]
        page.get_by_label("File", exact=True).select_option("policy.yaml")
        expect(editor).to_have_value(draft)

        go(page, "history")
        press(page, "Roll back…")
        expect(dialog).to_contain_text("teams/pay.yaml > agent bot")
        press(dialog, "Roll back")
        expect(dialog).to_be_hidden()
        assert (tmp_path / "teams/pay.yaml").read_text() == PAY
