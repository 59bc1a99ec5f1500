// A call's arguments, whole and unmistakable: every type, digit, space and line break shows.

import { h } from "./dom.js";
import { isCollection, stringify } from "./exact.js";
import { t } from "./i18n.js";
import { badge, notice } from "./parts.js";

const LOOK_ALIKE = /([\p{Script=Cyrillic}\p{Script=Greek}]+)/u;
const LATIN = /\p{Script=Latin}/u;
const WORD_OR_BREAK = /([\p{L}\p{M}]+|[\n\t])/u;

export function argumentsView(values, redacted = []) {
  if (!Object.keys(values).length && !redacted.length) return h("p.faint", t("No arguments"));
  const view = members(values);
  for (const name of redacted) {
    view.append(h("div", h("dt", name), h("dd", badge("plain", t("Redacted by the policy")))));
  }
  view.classList.add("arguments");
  return view;
}

/** Says so if anything inside `element` has been marked as hidden or as a look-alike. */
export const deceptionWarning = (element) =>
  element.querySelector(".unseen, .look-alike") &&
  notice(
    "step_up",
    t("This call holds invisible, direction-changing or look-alike characters. They are marked."),
  );

export const inline = (value) => h("code", typeof value === "string" ? value : stringify(value));

function members(collection) {
  const rows = Object.entries(collection).map(([key, value]) =>
    h(
      "div",
      h("dt", Array.isArray(collection) ? `[${key}]` : spelled(key)),
      h("dd", valueView(value)),
    ),
  );
  return h("dl", rows);
}

function valueView(value) {
  if (typeof value === "string") return h("span.string", spelled(value));
  if (isCollection(value) && Object.keys(value).length) return members(value);
  return h("span.literal", stringify(value));
}

export function spelled(text) {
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
