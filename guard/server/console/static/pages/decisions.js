// The log of decisions, searched.

import { ask } from "../api.js";
import { fill, h } from "../dom.js";
import { date, t } from "../i18n.js";
import { icon } from "../icons.js";
import {
  badge,
  choice,
  empty,
  failure,
  heading,
  indexing,
  link,
  outcomeBadge,
  table,
} from "../parts.js";
import * as words from "../words.js";

const PAGE = 50;
const TYPING_MS = 250;
const FILTERS = ["words", "decision", "reason", "session"];
const MOMENT = {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
};

export default async function decisions({ query, signal }) {
  const filters = Object.fromEntries([...query].filter(([name]) => FILTERS.includes(name)));
  const results = h(".stack");
  let latest, typing;

  /** Add a page to `found`. The server reads a stretch of the log at a time, so this may ask often. */
  async function load(found = [], before = undefined) {
    const run = (latest = Symbol());
    const wanted = found.length + PAGE;
    results.ariaBusy = "true";
    try {
      while (true) {
        const answer = await ask("search", { ...filters, before, limit: wanted - found.length });
        if (run !== latest || signal.aborted) return;
        [found, before] = [[...found, ...answer.decisions], answer.next];
        const isDone = found.length === wanted || !before;
        show(found, answer, isDone);
        if (isDone) break;
      }
    } catch (error) {
      fill(results, failure(error));
    }
    results.ariaBusy = "false";
  }

  function show(rows, { next, unindexed }, isDone) {
    const older = async () => {
      await load(rows, next);
      results.querySelectorAll("tbody a")[rows.length]?.focus();
    };
    const columns = [t("Outcome"), t("Call"), t("Reason"), t("Agent and user"), t("Time")];
    fill(
      results,
      !isDone && indexing(unindexed),
      rows.length > 0 && h(".card.flush.decisions", table(columns, rows.map(cells))),
      isDone && !rows.length && h(".card", nothing(Object.keys(filters).length > 0)),
      !isDone && h("p.faint.centred", t("Searching older records…")),
      isDone && next && h(".row.centred", h("button", { onclick: older }, t("Show older"))),
    );
  }

  function filter(name, value) {
    if (signal.aborted) return;
    if (value) filters[name] = value;
    else delete filters[name];
    history.replaceState(null, "", link("decisions", filters));
    load();
  }

  const search = h("input", {
    type: "search",
    value: filters.words,
    maxlength: 200,
    placeholder: t("Search tools, agents, users, arguments or ids"),
    "aria-label": t("Search"),
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => filter("words", search.value.trim()), TYPING_MS);
    },
  });
  const outcomes = [["", t("All")], ...words.OUTCOMES.map((name) => [name, words.outcome(name)])];
  const reasons = [["", t("Any reason")], ...Object.entries(words.reasons())];
  const reason = h(
    "select",
    { "aria-label": t("Reason"), onchange: () => filter("reason", reason.value) },
    reasons.map(([value, text]) =>
      h("option", { value, selected: value === filters.reason }, text),
    ),
  );
  const onclick = (event) => {
    event.currentTarget.remove();
    filter("session", "");
  };
  load();
  return [
    heading(t("Decisions"), t("Every answer in the audit log, each with its proof.")),
    h(
      ".row",
      h(".search", icon("search"), search),
      choice(t("Outcome"), outcomes, filters.decision ?? "", (value) => filter("decision", value)),
      reason,
      filters.session &&
        h("button", { onclick }, t("Session"), h("code", filters.session), icon("deny")),
    ),
    results,
  ];
}

const cells = (each) => [
  outcomeBadge(each.decision),
  [
    h("a.covers.clip", { href: `#/decisions/${each.seq}` }, each.tool ?? t("Unreadable request")),
    h("code.clip.faint", each.preview),
  ],
  [
    words.reason(each.reason),
    each.dry_run && badge("plain", t("Dry run")),
    each.revalidates && badge("plain", t("Revalidation")),
  ],
  [h("span.clip", each.agent_id), h("small.clip.faint", each.user)],
  h("time.faint", { datetime: each.logged_at }, date(each.logged_at, MOMENT)),
];

const nothing = (isFiltered) =>
  isFiltered
    ? empty("search", t("No decision matches"), t("Try fewer words, or clear a filter."))
    : empty(
        "decisions",
        t("No decisions yet"),
        t("Ask the gate about a call, and it will appear here with its proof."),
      );
