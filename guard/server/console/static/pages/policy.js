// The editor, and beside it the way from a draft to the policy in force.

import { ask, change, may } from "../api.js";
import { fill, h } from "../dom.js";
import { createEditor } from "../editor.js";
import { t } from "../i18n.js";
import {
  badge,
  choice,
  dialog,
  empty,
  failure,
  field,
  heading,
  link,
  notice,
  redraw,
  toast,
} from "../parts.js";
import { playground } from "../playground.js";
import { changeItem, diffView, readOnlyNotice, refusalNotice } from "../review.js";
import { shadowPanel, shadowSummary } from "../shadow.js";

const TYPING_MS = 400;

export default async function policy({ query, signal }) {
  const [status, active] = await Promise.all([ask("config_status"), ask("config_text")]);
  const original = active.text.replaceAll("\r\n", "\n");
  // A draft outlives a change of page, of language and of sign-in, but not the browser's tab.
  const kept = JSON.parse(sessionStorage.getItem("draft")) ?? {
    text: original,
    base: active.revision,
  };
  const editor = createEditor(kept.text, edited);
  const [state, problems, changes, moved] = [
    h("span", { role: "status" }),
    h("ul.problems"),
    h(".stack"),
    h("div"),
  ];
  const shadow = shadowPanel(editor.text);
  const apply = h(
    "button.primary",
    { onclick: () => confirmApply(review, editor.text(), shadow, moved, validate) },
    t("Apply…"),
  );
  const discard = h("button", { onclick: confirmDiscard }, t("Discard…"));
  let review, typing;

  function edited() {
    const text = editor.text();
    if (text === original) {
      kept.base = active.revision;
      sessionStorage.removeItem("draft");
    } else sessionStorage.setItem("draft", JSON.stringify({ text, base: kept.base }));
    apply.disabled = true;
    fill(state, badge("plain", t("Checking…")));
    shadow.outdate();
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || validate(), TYPING_MS);
  }

  async function validate() {
    const draft = editor.text();
    discard.disabled = draft === original;
    let answer;
    try {
      answer = await ask("validate_draft", { draft });
    } catch (error) {
      fill(state, badge("deny", t("Not checked")));
      fill(changes, failure(error));
      return;
    }
    if (draft !== editor.text()) return;
    review = answer;
    const found = [
      ...review.errors.map((each) => ({ ...each, tone: "deny" })),
      ...review.warnings.map((each) => ({ ...each, tone: "step_up" })),
    ];
    const hasMoved = t(
      "The policy has changed since this draft began. Applying it would undo that change, so read the list with care.",
    );
    editor.mark(found);
    apply.disabled = !review.valid || review.revision === review.base;
    fill(state, stateBadge(review));
    fill(
      problems,
      found.map((each) => problemItem(each, editor)),
    );
    fill(changes, changesPanel(review, editor));
    fill(moved, ![kept.base, review.revision].includes(review.base) && notice("step_up", hasMoved));
  }

  const panels = { changes, playground: playground(editor.text), shadow: shadow.element };
  const tabs = [
    ["changes", t("Changes")],
    ["playground", t("Playground")],
    ["shadow", t("Shadow run")],
  ];
  const first = Object.hasOwn(panels, query.get("tab")) ? query.get("tab") : "changes";
  const panel = h(".panel", panels[first]);
  const switcher = choice(t("View"), tabs, first, (tab) => {
    history.replaceState(null, "", link("policy", { tab }));
    fill(panel, panels[tab]);
  });
  const file = status.path?.split(/[\\/]/).at(-1) ?? t("Policy");
  apply.disabled = true;
  await validate();
  return [
    heading(
      t("Policy"),
      t("In force: {version}. Edits stay a draft until they are applied.", active),
      discard,
      status.writable && may("approve_draft") && apply,
    ),
    refusalNotice(status),
    readOnlyNotice(status),
    moved,
    h(
      ".workbench",
      h(
        "section.card.flush.source",
        h("header", h("h2", h("code", file)), state),
        editor.element,
        problems,
      ),
      h("section.card", switcher, panel),
    ),
  ];
}

function stateBadge({ valid, errors, revision, base }) {
  if (!valid) return badge("deny", t("Errors: {n}", { n: errors.length }));
  return revision === base ? badge("plain", t("In force")) : badge("allow", t("Valid draft"));
}

const problemItem = ({ line, column, message, hint, tone }, editor) =>
  h(
    "li",
    { "data-tone": tone },
    h(
      "button",
      { onclick: () => editor.goTo(line, column) },
      h("b", t("Line {line}:{column}", { line, column })),
      h("span", message, hint && h("small", hint)),
    ),
  );

function changesPanel(review, editor) {
  if (!review.valid) {
    return empty(
      "warning",
      t("The draft has errors"),
      t("They are marked in the editor, and listed under it."),
    );
  }
  if (review.revision === review.base) {
    return empty(
      "policy",
      t("No changes yet"),
      t("Edit the policy, and each change is listed here with its risk."),
    );
  }
  const place = ({ kind, line }) =>
    kind !== "removed" &&
    h("button.quiet.small", { onclick: () => editor.goTo(line) }, t("Line {line}", { line }));
  return [
    !review.changes.length && h("p.faint", t("Only comments or layout have changed.")),
    h(
      "ul.changes",
      review.changes.map((each) => changeItem(each, place(each))),
    ),
    diffView(review.diff),
  ];
}

function confirmDiscard() {
  dialog(
    t("Discard the draft?"),
    h("p", t("The editor goes back to the policy in force.")),
    t("Discard"),
    () => {
      sessionStorage.removeItem("draft");
      redraw();
    },
  );
}

/** A change that can let more through must be ticked by hand. */
function confirmApply(review, draft, shadow, moved, checkAgain) {
  const boxes = review.changes.map(({ id, risk }) =>
    h("input", { type: "checkbox", value: id, required: true, checked: risk === "low" }),
  );
  const items = review.changes.map((each, at) =>
    changeItem(each, h("label.check", boxes[at], t("Accept"))),
  );
  const note = h("input", { maxlength: 2000 });
  const content = [
    moved.firstChild?.cloneNode(true),
    shadowSummary(shadow.reportOn(review)),
    h("ul.changes", items),
    field(t("Note for the history"), note),
  ];
  dialog(t("Apply {version}?", review), content, t("Apply"), async () => {
    const accepted = boxes.filter((box) => box.checked).map((box) => box.value);
    const body = { draft, base: review.base, accepted, note: note.value || undefined };
    const { version, saved } = await change("approve_draft", body).catch(async (error) => {
      // This dialog keeps its old base, and so stays refused. The next lists the changes afresh.
      if (error.code === "base_moved") await checkAgain();
      throw error;
    });
    sessionStorage.removeItem("draft");
    if (saved) toast(t("The policy is now {version}.", { version }));
    else
      toast(
        t("The policy is now {version}, until the server stops: it has no file.", { version }),
        "step_up",
      );
    redraw();
  });
}
