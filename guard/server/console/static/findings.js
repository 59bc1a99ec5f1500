// What stands between a call and an allow, and what would clear it.

import { h } from "./dom.js";
import { t } from "./i18n.js";
import { badge } from "./parts.js";
import * as words from "./words.js";

export const findingsList = (findings) => h("ul.findings", findings.map(finding));

const finding = ({ code, message, at, values = {} }) =>
  h(
    "li",
    h("b", words.reason(code)),
    at && h("small.faint", { title: at }, at.split(/[\\/]/).at(-1)),
    h("p", message),
    Object.entries(values).map(([name, value]) => h("code", `${name} = ${value}`)),
  );

export function remediesList(plans) {
  const step = ({ kind, message }) => h("li", badge("info", words.remedyKind(kind)), " ", message);
  const plan = (steps, at) => [at > 0 && h("small.faint", t("or")), h("ol.plan", steps.map(step))];
  return h(".stack.tight", h("h3", t("What would let it run")), plans.map(plan));
}
