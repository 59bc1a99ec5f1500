// A call's arguments, whole and unmistakable: every type, digit, space and line break shows.

import { h, UNSEEN } from "./dom.js";
import { isCollection, stringify } from "./exact.js";
import { count, t } from "./i18n.js";
import { badge, notice } from "./parts.js";

const LOOK_ALIKE = /([\p{Script=Cyrillic}\p{Script=Greek}]+)/u;
// The blocks that Unicode keeps for scripts written from the right, with their digits and signs.
const FROM_THE_RIGHT =
  /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/u;
const LATIN = /\p{Script=Latin}/u;
const WORD = /[\p{L}\p{M}]+/gu;
const WORD_OR_BREAK = /([\p{L}\p{M}]+|[\n\t])/u;
const PLAIN_NAME = /^[\p{L}\p{M}\p{N}_$@./:-]+$/u;

// What takes an element of its own. One call with very many would freeze the whole inbox.
const PIECES = new RegExp(
  [/[,[{\\]/, UNSEEN, LOOK_ALIKE, FROM_THE_RIGHT].map((each) => each.source).join("|"),
  "gu",
);
const MOST_PIECES = 1000;
const MOST_CHARACTERS = 50_000;

export function argumentsView(values, redacted = []) {
  if (!Object.keys(values).length && !redacted.length) return h("p.faint", t("No arguments"));
  const json = stringify(values);
  const isLarge = json.length > MOST_CHARACTERS || json.match(PIECES).length > MOST_PIECES;
  const view = isLarge ? h("dl", row("JSON", folded(json))) : members(values);
  for (const name of redacted) {
    view.append(row(named(name), badge("plain", t("Redacted by the policy"))));
  }
  view.classList.add("arguments");
  return view;
}

/** Whether a large call inside `element` has yet to be opened. */
export const isFolded = (element) => element.querySelector(".unfold") !== null;

/** Says so if anything inside `element` has been marked as hidden or as a look-alike. */
export const deceptionWarning = (element) =>
  element.querySelector(".unseen, .look-alike") &&
  notice(
    "step_up",
    t("This call holds invisible, direction-changing or look-alike characters. They are marked."),
  );

export const inline = (value) => h("code", typeof value === "string" ? value : stringify(value));

/** Quoted unless it is plain, or `amount ` would pass for `amount`, and `[0]` for a list's item. */
export const named = (name) => (PLAIN_NAME.test(name) ? spelled(name) : valueView(name));

function folded(json) {
  const onclick = () => {
    const whole = h("p.large", { tabindex: -1 }, escaped(json));
    button.replaceWith(whole);
    whole.focus({ preventScroll: true });
  };
  const text = t("Show all {n} characters", { n: count(json.length) });
  const button = h("button.unfold", { onclick }, text);
  return button;
}

/** The same JSON, with an escape for each character that would otherwise be marked. */
function escaped(json) {
  const unit = (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const escape = (text, pattern) =>
    text.replace(new RegExp(pattern, "gu"), (found) => found.replace(/./gs, unit));
  const mixed = (word) =>
    LATIN.test(word) && LOOK_ALIKE.test(word) ? escape(word, LOOK_ALIKE) : word;
  return escape(json.replace(WORD, mixed), UNSEEN);
}

const row = (name, value) => h("div", h("dt", name), h("dd", value));

function members(collection) {
  const rows = Object.entries(collection).map(([key, value]) =>
    row(Array.isArray(collection) ? `[${key}]` : named(key), valueView(value)),
  );
  return h("dl", rows);
}

function valueView(value) {
  if (typeof value === "string") return h("span.string", spelled(value));
  if (isCollection(value) && Object.keys(value).length) return members(value);
  return h("span.literal", stringify(value));
}

/** Among Latin letters, words keep their order: a browser would swap two Hebrew names after `cp`. */
export function spelled(text) {
  const runs = LATIN.test(text) ? text.split(FROM_THE_RIGHT) : [text];
  return runs.map((run, at) => (at % 2 ? h("bdi", run) : marked(run)));
}

function marked(text) {
  if (!/[\n\t]/.test(text) && !LOOK_ALIKE.test(text)) return text;
  return text.split(WORD_OR_BREAK).map((part) => {
    if (part === "\n") return h("span.break", { "data-mark": "↵" }, part);
    if (part === "\t") return h("span.break", { "data-mark": "⇥" }, part);
    if (!LATIN.test(part)) return part;
    return part
      .split(LOOK_ALIKE)
      .map((piece, at) => (at % 2 ? h("mark.look-alike", piece) : piece));
  });
}
