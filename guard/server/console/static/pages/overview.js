// How calls have come out over a period, and what stopped them.

import { ask } from "../api.js";
import { columns, legend, ranking, total } from "../charts.js";
import { fill, h } from "../dom.js";
import { count, date, percent, t } from "../i18n.js";
import {
  ago,
  badge,
  card,
  choice,
  empty,
  every,
  facts,
  heading,
  indexing,
  link,
} from "../parts.js";
import { refusalNotice } from "../review.js";
import * as words from "../words.js";

const HOUR_MS = 3_600_000;
const HOURS_A_BAR = { 24: 1, 168: 6, 720: 24 };
const MOST_RANKED = 6;
const POLL_MS = 15_000;

export default async function overview({ query, signal }) {
  const hours = Object.hasOwn(HOURS_A_BAR, query.get("hours")) ? Number(query.get("hours")) : 24;
  const body = h(".stack");
  async function load() {
    const [counts, status, pending, latest] = await Promise.all([
      ask("overview", { hours }),
      ask("config_status"),
      ask("list_approvals", { status: "pending" }),
      ask("search", { limit: 1 }),
    ]);
    const isNew = !latest.decisions.length && !latest.next && !counts.unindexed;
    fill(
      body,
      refusalNotice(status),
      indexing(counts.unindexed),
      isNew ? firstSteps() : figures(counts, hours, pending.approvals.length),
      policyCard(status),
    );
    if (counts.unindexed && !signal.aborted) load().catch(() => {});
  }
  await load();
  // A redraw would take the focus from somebody who is tabbing through the page.
  every(POLL_MS, signal, async () => body.contains(document.activeElement) || load());
  const periods = [
    [24, t("24 hours")],
    [168, t("7 days")],
    [720, t("30 days")],
  ];
  const period = choice(
    t("Period"),
    periods,
    hours,
    (hours) => (location.hash = link("overview", { hours })),
  );
  return [
    heading(t("Overview"), t("What agents asked to do, and what the gate answered."), period),
    body,
  ];
}

function figures(counts, hours, waiting) {
  const [all = bar()] = tally(counts.hours, () => "all").values();
  const stat = (label, value, note, href, tone) =>
    h(
      "a.card.stat",
      { href, "data-tone": tone },
      h("span", label),
      h("b", count(value)),
      h("small", note),
    );
  const share = (name) =>
    t("{share} of all calls", { share: percent(all[name] / (total(all) || 1)) });
  const ranked = (rows, describe) => {
    const bars = [...tally(rows)].map(([key, each]) => ({ ...each, ...describe(key) }));
    const top = bars.toSorted((a, b) => total(b) - total(a)).slice(0, MOST_RANKED);
    return top.length ? ranking(top) : h("p.faint", t("None in this period."));
  };
  const ofReason = (reason) => ({
    label: words.reason(reason),
    href: link("decisions", { reason }),
  });
  const ofTool = (tool) => ({ label: tool, href: link("decisions", { words: tool }) });
  return [
    h(
      ".stats",
      words.OUTCOMES.map((name) =>
        stat(
          words.outcome(name),
          all[name],
          share(name),
          link("decisions", { decision: name }),
          name,
        ),
      ),
      stat(t("Awaiting approval"), waiting, t("Open the inbox"), "#/approvals", "info"),
    ),
    card(t("Decisions over time"), legend(), columns(timeline(counts, HOURS_A_BAR[hours]))),
    h(
      ".halves",
      card(t("Why calls were stopped"), null, ranked(counts.reasons, ofReason)),
      card(t("Busiest tools"), null, ranked(counts.tools, ofTool)),
    ),
  ];
}

const bar = () => ({ allow: 0, step_up: 0, deny: 0 });

/** Rows of a key, an outcome and a count, as one bar for each key. */
function tally(rows, keyOf = (key) => key) {
  const bars = new Map();
  for (const [key, decision, calls] of rows) {
    if (!bars.has(keyOf(key))) bars.set(keyOf(key), bar());
    bars.get(keyOf(key))[decision] += calls;
  }
  return bars;
}

/** Bars start at the user's own midnight. */
function timeline(counts, size) {
  const shift = Math.round(new Date().getTimezoneOffset() / 60);
  const start = (hour) => Math.floor((hour - shift) / size) * size + shift;
  const found = tally(counts.hours, start);
  const parts = size === 1 ? { timeStyle: "short" } : { month: "short", day: "numeric" };
  const bars = [];
  for (let hour = start(counts.first_hour); hour <= counts.last_hour; hour += size) {
    const moment = (size === 1 ? hour : hour + 1) * HOUR_MS;
    bars.push({ ...(found.get(hour) ?? bar()), label: date(moment, parts) });
  }
  return bars;
}

function policyCard(status) {
  const health = status.last_error
    ? badge("deny", t("Last edit refused"))
    : badge("allow", t("Healthy"));
  return card(
    [t("Policy in force"), health],
    h("a", { href: "#/policy" }, t("Open the editor")),
    facts(
      [t("Version"), status.version],
      [t("Revision"), status.revision && h("code", status.revision)],
      [t("Loaded"), status.loaded_at && ago(status.loaded_at)],
      [t("Source"), status.provider ?? status.path ?? t("The built-in starter")],
    ),
  );
}

function firstSteps() {
  const command = [
    `curl ${location.origin}/authorize \\`,
    '  -H "Authorization: Bearer $TOKEN" \\',
    `  -d '{"agent_id": "my-agent", "tool": "refund", "arguments": {"amount": 40}}'`,
  ];
  return h(
    ".card",
    empty(
      "decisions",
      t("No decisions yet"),
      t("Ask the gate about a call, and it will appear here with its proof."),
      h("pre.command", { tabindex: 0 }, command.join("\n")),
      h(
        "a.button.primary",
        { href: link("policy", { tab: "playground" }) },
        t("Try a call in the playground"),
      ),
    ),
  );
}
