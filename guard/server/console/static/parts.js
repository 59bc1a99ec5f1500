// The pieces that every page is made of.

import { fill, h } from "./dom.js";
import { count, date, fromNow, t } from "./i18n.js";
import { icon } from "./icons.js";
import * as words from "./words.js";

const TOAST_MS = 6000;

export const heading = (title, lead, ...actions) =>
  h("header.heading", h("div", h("h1", title), lead && h("p", lead)), h(".row", actions));

export const card = (title, actions, ...content) =>
  h("section.card", h("header", h("h2", title), h(".row", actions)), content);

export const badge = (tone, ...content) => h("span.badge", { "data-tone": tone }, content);

export const outcomeBadge = (decision) =>
  badge(decision, words.OUTCOMES.includes(decision) && icon(decision), words.outcome(decision));

export const empty = (name, title, text, ...more) =>
  h(".empty", icon(name), h("h2", title), text && h("p", text), more);

export function notice(tone, ...content) {
  const mark = icon({ info: "info", allow: "allow" }[tone] ?? "warning");
  const attributes = { "data-tone": tone, role: tone === "deny" ? "alert" : null };
  return h(".notice", attributes, mark, h("div", content));
}

export const failure = (error) => notice("deny", h("p.lines", error.message));

export const indexing = (left) =>
  left > 0 && notice("info", t("Still indexing the log. Records to go: {n}.", { n: count(left) }));

export const ago = (moment) =>
  h("time", { datetime: moment, title: date(moment) }, fromNow(moment));

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small", hint));

export const link = (page, query) => `#/${page}?${new URLSearchParams(query)}`;

/** Pairs of a name and a value. One with no value is left out. */
export const facts = (...pairs) =>
  h(
    "dl.facts",
    pairs.map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
  );

/** On a narrow screen a row becomes a block, and each cell carries its column's name. */
export function table(columns, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      columns.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  const row = (cells) =>
    h(
      "tr",
      cells.map((cell, at) => h("td", { "data-name": columns[at] }, cell)),
    );
  return h("table", head, h("tbody", rows.map(row)));
}

/** One choice among a few: `options` are pairs of a value and its label. */
export function choice(label, options, chosen, onchange) {
  const buttons = options.map(([value, text]) => {
    const onclick = ({ currentTarget }) => {
      buttons.forEach((each) => each.setAttribute("aria-pressed", each === currentTarget));
      onchange(value);
    };
    return h("button", { type: "button", "aria-pressed": String(value === chosen), onclick }, text);
  });
  return h(".choice", { role: "group", "aria-label": label }, buttons);
}

/** A handler that runs once at a time. A failure is shown in `place`, or else as a toast. */
export function working(action, place) {
  return async (event) => {
    event.preventDefault();
    const control = event.submitter ?? event.currentTarget;
    if (control.ariaBusy === "true") return;
    control.ariaBusy = "true";
    try {
      await action(event);
    } catch (error) {
      if (place) fill(place, failure(error));
      else toast(error.message, "deny");
    } finally {
      control.ariaBusy = "false";
    }
  };
}

export function toast(text, tone = "allow") {
  const shown = notice(tone, text);
  fill(document.getElementById("toasts"), shown);
  setTimeout(() => shown.remove(), TOAST_MS);
}

/** A modal form. It stays open, with the reason, if `action` fails. */
export function dialog(title, content, verb, action) {
  const problem = h("div");
  const onsubmit = working(async () => {
    await action();
    box.close();
  }, problem);
  const cancel = h(
    "button",
    { type: "button", onclick: () => box.close() },
    verb ? t("Cancel") : t("Close"),
  );
  const box = h(
    "dialog",
    { "aria-label": title, onclose: () => box.remove() },
    h(
      "form",
      { onsubmit },
      h("h2", title),
      h(".stack", content),
      problem,
      h(".row.end", cancel, verb && h("button.primary", verb)),
    ),
  );
  document.body.append(box);
  box.showModal();
}

export const redraw = () => dispatchEvent(new Event("redraw"));

/** Run `action` again and again, until `signal` says that the page has been left. */
export function every(ms, signal, action) {
  const tick = async () => {
    if (signal.aborted) return;
    // A failed poll changes nothing on the page, and the next may succeed.
    if (!document.hidden) await action().catch(() => {});
    setTimeout(tick, ms);
  };
  setTimeout(tick, ms);
}
