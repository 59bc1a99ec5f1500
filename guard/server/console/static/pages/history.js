// Every policy that has been in force or refused, and the way back to any of them.

import { ask, change, may } from "../api.js";
import { fill, h } from "../dom.js";
import { date, t } from "../i18n.js";
import { badge, dialog, empty, failure, field, heading, redraw, toast, working } from "../parts.js";
import { changeItem, diffView, readOnlyNotice, refusalNotice, reloadButton } from "../review.js";
import * as words from "../words.js";

const PAGE = 50;
const TONES = { refused: "deny", rolled_back: "step_up", loaded: "plain" };

export default async function history() {
  const status = await ask("config_status");
  const [list, end] = [h("ol.timeline"), h(".row.centred")];
  let current;
  async function load(before) {
    const events = (await ask("config_history", { limit: PAGE, before })).history;
    current ??= events.find(
      (each) => each.event !== "refused" && each.revision === status.revision,
    );
    list.append(...events.map((each) => eventItem(each, status, each === current)));
    const onclick = working(() => load(events.at(-1).seq));
    fill(end, events.length === PAGE && h("button", { onclick }, t("Show older")));
  }
  await load();
  return [
    heading(
      t("History"),
      t("Every change of policy, who made it, and the way back."),
      reloadButton(status),
    ),
    refusalNotice(status),
    readOnlyNotice(status),
    h(".card", list.children.length ? list : empty("history", t("No policy has been loaded yet"))),
    end,
  ];
}

function eventItem(event, status, isCurrent) {
  const tone = TONES[event.event] ?? "info";
  // Putting the policy in force back is how a broken file is mended.
  const differs = event.revision !== status.revision || (isCurrent && status.last_error);
  const canReturn = event.event !== "refused" && differs;
  const button = (text, action) => h("button.small", { onclick: working(action) }, text);
  const aliases = Object.entries(event.aliases ?? {}).map((pair) => pair.join(" → "));
  return h(
    "li",
    { "data-tone": isCurrent ? "allow" : tone },
    h(
      ".stack.tight",
      h(
        "h2",
        event.version,
        badge(tone, words.event(event.event)),
        isCurrent && badge("allow", t("In force")),
      ),
      event.note && h("p.lines", event.note),
      aliases.length > 0 && h("code", aliases.join(", ")),
      event.error && h("code.lines", event.error),
      h("small.faint", [date(event.at), event.by, event.revision].filter(Boolean).join(" · ")),
    ),
    h(
      ".row",
      event.revision && button(t("View text"), () => showText(event)),
      canReturn &&
        button(canWrite(status) ? t("Roll back…") : t("Compare"), () => compare(event, status)),
    ),
  );
}

const canWrite = (status) => status.writable && may("config_rollback");

async function showText(event) {
  const listings = [];
  for (const file of event.files ?? [undefined]) {
    const { text } = await ask("config_text", { version: event.revision, file });
    const listing = h("pre.listing", { tabindex: 0 }, text.replaceAll("\r\n", "\n"));
    listings.push(file && h("b", h("code", file)), listing);
  }
  dialog(event.version ?? event.revision, listings);
}

/** With no analysis: the way back must not wait for that. */
async function changesTo({ revision, files }, status) {
  if (files || status.files.length > 1)
    return ask("config_diff", { old: status.revision, new: revision, analyze: false });
  const { text } = await ask("config_text", { version: revision });
  return ask("validate_draft", { draft: text });
}

async function compare(event, status) {
  const { changes, diff, errors = [] } = await changesTo(event, status);
  const note = h("input", { maxlength: 2000 });
  const content = [
    h(
      "p.faint",
      t("What would change, from {old} to {new}:", { old: status.version, new: event.version }),
    ),
    errors.map(failure),
    h(
      "ul.changes",
      changes.map((each) => changeItem(each)),
    ),
    diffView(diff),
    canWrite(status) && field(t("Note for the history"), note),
  ];
  const title = t("Back to {version}", { version: event.version });
  dialog(title, content, canWrite(status) && t("Roll back"), async () => {
    const body = { version: event.revision, base: status.revision, note: note.value || undefined };
    const { version } = await change("config_rollback", body);
    toast(t("The policy is now {version}.", { version }));
    redraw();
  });
}
