// A proof as a graph, from the outcome on the left to its inputs on the right, or as an outline.

import { fill, h, svg } from "./dom.js";
import { t } from "./i18n.js";
import { card, choice } from "./parts.js";
import { translated } from "./statements.js";
import * as words from "./words.js";

const MOST_DRAWN = 200;
const CORNER = 7;
const DEEPEST_INDENT = 10;

export function proofCard(proof, decision, { isCramped = innerWidth < 760 } = {}) {
  const body = h(".proof", { "data-tone": decision });
  const views = { graph, outline };
  const show = (name) => fill(body, views[name](proof));
  const first = isCramped || proof.length > MOST_DRAWN ? "outline" : "graph";
  const options = [
    ["graph", t("Graph")],
    ["outline", t("Outline")],
  ];
  show(first);
  return card(
    t("Proof"),
    proof.length <= MOST_DRAWN && choice(t("View"), options, first, show),
    body,
  );
}

/** Depth first from the outcome. A step that several use is opened once. */
function* walk(proof) {
  const steps = new Map(proof.map((step) => [step.id, step]));
  const opened = new Set();
  const waiting = [[proof.at(-1), null, 0]];
  while (waiting.length) {
    const [step, parent, depth] = waiting.pop();
    const isRepeat = opened.has(step.id);
    opened.add(step.id);
    yield { step, parent, depth, isRepeat };
    for (const id of isRepeat ? [] : step.uses.toReversed()) {
      waiting.push([steps.get(id), step, depth + 1]);
    }
  }
}

function node(step, isOutcome, attributes = {}) {
  const [decision, reason] = step.statement.split(": ");
  const detail = isOutcome
    ? words.reason(reason ?? "allowed")
    : translated(step.statement).replace(/^\w+(?=: )/, words.reason);
  const values = Object.entries(step.values ?? {});
  const origin = [step.source, step.at?.split(/[\\/]/).at(-1)].filter(Boolean).join(" · ");
  return h(
    ".step",
    { "data-kind": isOutcome ? "outcome" : step.kind, ...attributes },
    isOutcome
      ? h("strong", words.outcome(decision))
      : h("small", h("b", words.stepKind(step.kind)), step.rule && ` ${step.rule}`),
    h("p", detail),
    values.map(([name, value]) => h("code", `${name} = `, h("b", value))),
    origin && h("small", { title: step.at }, origin),
  );
}

function outline(proof) {
  const item = ({ step, depth, isRepeat }) =>
    h(
      "li",
      { "--depth": Math.min(depth, DEEPEST_INDENT), "aria-level": depth + 1 },
      node(step, depth === 0),
      isRepeat && step.uses.length > 0 && h("small.faint", t("Shown above")),
    );
  return h("ul.outline", [...walk(proof)].map(item));
}

/** A step stands right of all that use it, and spans the rows of the steps first opened under it. */
function place(proof) {
  const places = new Map(proof.map((step) => [step.id, { column: 1 }]));
  for (const step of proof.toReversed()) {
    for (const used of step.uses.map((id) => places.get(id))) {
      used.column = Math.max(used.column, places.get(step.id).column + 1);
    }
  }
  const tree = [...walk(proof)].filter((each) => !each.isRepeat);
  let row = 0;
  tree.forEach(({ step, parent }, at) => {
    const isFirstChild = parent && parent === tree[at - 1].step;
    row += isFirstChild ? 0 : 1;
    Object.assign(places.get(step.id), { first: row, last: row });
  });
  for (const { step, parent } of tree.slice(1).toReversed()) {
    const above = places.get(parent.id);
    above.last = Math.max(above.last, places.get(step.id).last);
  }
  return tree.map(({ step }) => ({ step, ...places.get(step.id) }));
}

function graph(proof) {
  const nodes = new Map();
  for (const { step, column, first, last } of place(proof)) {
    const area = { "--area": `${first} / ${column} / ${last + 1}` };
    nodes.set(step.id, node(step, step === proof.at(-1), area));
  }
  const edges = svg("svg.edges", { "aria-hidden": "true" });
  const grid = h(".graph", edges, [...nodes.values()]);
  const links = proof.flatMap((step) => step.uses.map((id) => [nodes.get(step.id), nodes.get(id)]));
  new ResizeObserver(() => fill(edges, links.map(edge))).observe(grid);
  return h(".scrolls", { tabindex: 0, role: "group", "aria-label": t("Proof") }, grid);
}

function edge([conclusion, premise]) {
  const middle = (element) => element.offsetTop + element.offsetHeight / 2;
  const [x, y] = [conclusion.offsetLeft + conclusion.offsetWidth + 1, middle(conclusion)];
  const drop = middle(premise) - y;
  const turn = Math.sign(drop) * Math.min(Math.abs(drop) / 2, CORNER);
  const elbow = `q${CORNER} 0 ${CORNER} ${turn}v${drop - 2 * turn}q0 ${turn} ${CORNER} ${turn}`;
  const line = `M${x} ${y}h12${Math.abs(drop) > 2 ? elbow : ""}H${premise.offsetLeft}`;
  return svg("path", { d: `${line}M${x + 5} ${y - 4}l-5 4 5 4` });
}
