// A draft run over recorded calls and scenarios, with what analysis says of the calls not yet seen.

import { ask } from "./api.js";
import { fill, h } from "./dom.js";
import { stringify } from "./exact.js";
import { count, t } from "./i18n.js";
import { icon } from "./icons.js";
import { badge, notice, outcomeBadge, working } from "./parts.js";
import { argumentsView, inline } from "./values.js";
import * as words from "./words.js";

const MOST_SHOWN = 3;
const TONES = {
  newly_allowed: "deny",
  loosened: "step_up",
  newly_blocked: "info",
  tightened: "info",
  unjudged: "step_up",
};
const VERDICT_TONES = { confirmed: "step_up", possible: "step_up", none: "allow", limit: "info" };

export function shadowPanel(draftText, file) {
  const [stale, result] = [h("div"), h(".stack")];
  let report;
  const outdate = () =>
    fill(stale, report && notice("info", t("The draft has changed since this run.")));
  const run = working(async () => {
    const draft = draftText();
    fill(result, h("p.faint", t("Running and analysing the draft…")));
    report = await ask("shadow_draft", { draft, file });
    fill(result, reportView(report));
    if (draft === draftText()) fill(stale);
    else outdate();
  }, result);
  const element = h(
    ".stack",
    h(
      "p.faint",
      t(
        "Runs the draft over the latest 1,000 decisions and the policy's test cases. Nothing takes effect.",
      ),
    ),
    h(".row", h("button.primary", { onclick: run }, t("Run the shadow"))),
    stale,
    result,
  );
  const reportOn = ({ revision, base }) =>
    report?.revision === revision && report.base === base ? report : null;
  return { element, outdate, reportOn };
}

export function shadowSummary(report) {
  if (!report) return notice("step_up", t("This draft has not had a shadow run."));
  const verdict = report.analysis?.verdict;
  return [
    h(
      ".row",
      h("b", t("Shadow run")),
      tallies(report).map(([kind, n]) => tally(kind, n)),
    ),
    verdict && notice(VERDICT_TONES[verdict] ?? "info", words.verdict(verdict)),
  ];
}

const tallies = ({ counts }) =>
  Object.entries(counts).filter(([kind, n]) => n || kind === "unchanged");

const tally = (kind, n) => badge(TONES[kind] ?? "plain", `${words.direction(kind)} ${count(n)}`);

function reportView(report) {
  const group = ([kind, n]) => {
    const calls =
      kind === "unjudged"
        ? report.unjudged
        : report.flips.filter((each) => each.direction === kind);
    const [first, rest] = [calls.slice(0, MOST_SHOWN), calls.slice(MOST_SHOWN)];
    return (
      calls.length > 0 &&
      h(
        ".stack.tight",
        h("h3", `${words.direction(kind)} · ${count(n)}`),
        h("ul.changes", first.map(callItem)),
        rest.length > 0 &&
          h(
            "details",
            h("summary", t("{n} more", { n: rest.length })),
            h("ul.changes", rest.map(callItem)),
          ),
      )
    );
  };
  const figure = ([kind, n]) =>
    h("div", { "data-tone": TONES[kind] ?? "plain" }, h("b", count(n)), words.direction(kind));
  return [
    report.total
      ? h(".tallies", tallies(report).map(figure))
      : notice("info", t("There are no recorded calls or test cases to run it over.")),
    report.analysis && analysisView(report.analysis),
    tallies(report).map(group),
  ];
}

const flip = (before, after) =>
  h(".row", outcomeBadge(before), after && [icon("arrow"), outcomeBadge(after)]);

const callItem = (call) =>
  h(
    "li",
    h(
      ".row",
      call.decision_id
        ? h("a", { href: `#/decisions/${call.decision_id}` }, h("b", call.tool))
        : h("b", call.tool),
      h(".row.end", flip(call.before.decision, call.after?.decision)),
    ),
    h("code.clip", stringify(call.arguments)),
    h(
      "small.faint",
      [call.case, call.agent_id, call.user].filter(Boolean).join(" · "),
      ` · ${words.reason(call.before.reason)}`,
      call.after && ` → ${words.reason(call.after.reason)}`,
    ),
    call.lacks &&
      h(
        "small",
        t("Not on record: {what}", { what: call.lacks.map((each) => each.detail).join(", ") }),
      ),
  );

function analysisView({ verdict, summary, witness, depends_on: dependsOn }) {
  return notice(
    VERDICT_TONES[verdict] ?? "info",
    h("b", words.verdict(verdict)),
    h("p", summary),
    witness && [
      h(
        ".row",
        h("b", witness.tool),
        h(".row.end", flip(witness.old.decision, witness.new.decision)),
      ),
      argumentsView(witness.arguments ?? {}),
      h("small", [witness.agent_id, witness.user].filter(Boolean).join(" · ")),
      witness.claims?.length > 0 &&
        h("details", h("summary", t("Claims")), h(".stack.tight", witness.claims.map(inline))),
    ],
    dependsOn.length > 0 &&
      h(
        "details",
        { open: !witness },
        h("summary", t("What analysis could not settle")),
        h(".stack.tight", dependsOn.map(inline)),
      ),
  );
}
