// Bar charts, stacked by outcome. Each bar is `{label, allow, step_up, deny}`.

import { h } from "./dom.js";
import { count } from "./i18n.js";
import { OUTCOMES, outcome } from "./words.js";

const GRID_LINES = 4;
const MOST_LABELS = 6;

export const total = (bar) => OUTCOMES.reduce((sum, name) => sum + bar[name], 0);

export const legend = () =>
  h(
    ".legend",
    OUTCOMES.map((name) => h("span", { "data-tone": name }, outcome(name))),
  );

const described = (bar) =>
  `${bar.label}: ${OUTCOMES.map((name) => `${outcome(name)} ${count(bar[name])}`).join(", ")}`;

const stack = (bar, most) =>
  h(
    ".bar",
    {
      "--share": total(bar) / most,
      role: "img",
      "aria-label": described(bar),
      title: described(bar),
    },
    OUTCOMES.map((name) => bar[name] > 0 && h("i", { "data-tone": name, "--part": bar[name] })),
  );

export function columns(bars) {
  const step = roundStep(Math.max(...bars.map(total)) / GRID_LINES);
  const lines = Array.from({ length: GRID_LINES + 1 }, (_, at) => (GRID_LINES - at) * step);
  const labelEvery = Math.ceil(bars.length / MOST_LABELS);
  return h(
    ".columns",
    h(
      ".grid-lines",
      { "aria-hidden": "true" },
      lines.map((value) => h("div", h("span", count(value)))),
    ),
    h(
      ".plot",
      bars.map((bar, at) =>
        h(".column", stack(bar, lines[0]), at % labelEvery === 1 && h("span", bar.label)),
      ),
    ),
  );
}

/** Largest first. Each bar also has the `href` of the decisions behind it. */
export function ranking(bars) {
  const most = Math.max(...bars.map(total));
  const row = (bar) =>
    h(
      "a",
      { href: bar.href },
      h("span.clip", bar.label),
      h(".track", stack(bar, most)),
      h("b", count(total(bar))),
    );
  return h(".ranking", bars.toSorted((a, b) => total(b) - total(a)).map(row));
}

function roundStep(least) {
  const scale = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  const steps = [1, 1.5, 2, 3, 5, 8, 10].map((each) => each * scale);
  return steps.find((each) => each >= least && Number.isInteger(each));
}
