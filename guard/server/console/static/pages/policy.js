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
  const status = await ask("config_status");
  const wanted = status.files.find((name) => name === query.get("file"));
  const active = await ask("config_text", { file: wanted });
  // A policy of one file names none.
  const { file, files } = active;
  const key = file ? `draft ${file}` : "draft";
  const original = active.text.replaceAll("\r\n", "\n");
  // A draft outlives a change of page, of language and of sign-in, but not the browser's tab.
  const kept = JSON.parse(sessionStorage.getItem(key)) ?? {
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
  const shadow = shadowPanel(editor.text, file);
  const apply = h(
    "button.primary",
    { onclick: () => confirmApply(review, { draft: editor.text(), file, key }, shadow, moved, validate) },
    t("Apply…"),
  );
  const discard = h("button", { onclick: () => confirmDiscard(key) }, t("Discard…"));
  let review, typing;

  function edited() {
    const text = editor.text();
    if (text === original) {
      kept.base = active.revision;
      sessionStorage.removeItem(key);
    } else sessionStorage.setItem(key, JSON.stringify({ text, base: kept.base }));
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
      answer = await ask("validate_draft", { draft, file });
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
    editor.mark(found.filter((each) => each.file === review.path));
    apply.disabled = !review.valid || review.revision === review.base;
    fill(state, stateBadge(review));
    fill(
      problems,
      found.map((each) => problemItem(each, each.file === review.path && editor)),
    );
    fill(changes, changesPanel(review, editor, file));
    fill(moved, ![kept.base, review.revision].includes(review.base) && notice("step_up", hasMoved));
  }

  const panels = { changes, playground: playground(editor.text, file), shadow: shadow.element };
  const tabs = [
    ["changes", t("Changes")],
    ["playground", t("Playground")],
    ["shadow", t("Shadow run")],
  ];
  const first = Object.hasOwn(panels, query.get("tab")) ? query.get("tab") : "changes";
  const panel = h(".panel", panels[first]);
  const switcher = choice(t("View"), tabs, first, (tab) => {
    history.replaceState(null, "", link("policy", { tab, ...(file && { file }) }));
    fill(panel, panels[tab]);
  });
  const title = files
    ? fileChooser(files, file)
    : h("h2", h("code", status.path?.split(/[\\/]/).at(-1) ?? t("Policy")));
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
      h("section.card.flush.source", h("header", title, state), editor.element, problems),
      h("section.card", switcher, panel),
    ),
  ];
}

function fileChooser(files, chosen) {
  const onchange = (event) => (location.hash = link("policy", { file: event.target.value }));
  const options = files.map((value) => h("option", { value, selected: value === chosen }, value));
  return h("select", { "aria-label": t("File"), onchange }, options);
}

function stateBadge({ valid, errors, revision, base }) {
  if (!valid) return badge("deny", t("Errors: {n}", { n: errors.length }));
  return revision === base ? badge("plain", t("In force")) : badge("allow", t("Valid draft"));
}

/** There is no editor for a problem that the draft causes in another file. */
const problemItem = ({ file, line, column, message, hint, tone }, editor) =>
  h(
    "li",
    { "data-tone": tone },
    h(
      "button",
      { onclick: () => editor && editor.goTo(line, column) },
      h("b", t("Line {line}:{column}", { line, column })),
      h("span", !editor && `${file}: `, message, hint && h("small", hint)),
    ),
  );

function changesPanel(review, editor, drafted) {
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
  const place = ({ kind, line, file }) =>
    kind !== "removed" &&
    file === (drafted ?? file) &&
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

function confirmDiscard(key) {
  dialog(
    t("Discard the draft?"),
    h("p", t("The editor goes back to the policy in force.")),
    t("Discard"),
    () => {
      sessionStorage.removeItem(key);
      redraw();
    },
  );
}

/** A change that can let more through must be ticked by hand. */
function confirmApply(review, { draft, file, key }, shadow, moved, checkAgain) {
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
    const body = { draft, file, base: review.base, accepted, note: note.value || undefined };
    const { version, saved } = await change("approve_draft", body).catch(async (error) => {
      // This dialog keeps its old base, and so stays refused. The next lists the changes afresh.
      if (error.code === "base_moved") await checkAgain();
      throw error;
    });
    sessionStorage.removeItem(key);
    if (saved) toast(t("The policy is now {version}.", { version }));
    else
      toast(
        t("The policy is now {version}, until the server stops: it has no file.", { version }),
        "step_up",
      );
    redraw();
  });
}
