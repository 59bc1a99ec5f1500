// How full the budgets are, and the sessions that are open.

import { ask, may } from "../api.js";
import { fill, h } from "../dom.js";
import { stringify } from "../exact.js";
import { count, t } from "../i18n.js";
import {
  ago,
  badge,
  card,
  dialog,
  empty,
  heading,
  indexing,
  link,
  redraw,
  table,
  toast,
} from "../parts.js";

const MOST_POTS = 6;
const NEARLY_FULL = 0.8;

export default async function sessions({ signal }) {
  const budgets = h(".stack");
  async function loadBudgets() {
    const answer = await ask("budgets");
    const none = empty(
      "sessions",
      t("No budgets"),
      t("Add budgets to the policy to cap what agents may spend."),
    );
    const cards = answer.budgets.length
      ? h(".halves", answer.budgets.map(budgetCard))
      : h(".card", none);
    fill(budgets, indexing(answer.unindexed), cards);
    if (answer.unindexed && !signal.aborted) loadBudgets().catch(() => {});
  }
  const [open] = await Promise.all([ask("sessions"), loadBudgets()]);
  return [
    heading(t("Sessions and budgets"), t("What has been spent, and who is at work now.")),
    budgets,
    sessionsCard(open),
  ];
}

/** With its thousands set apart, and not a digit rounded. */
// A limit that is an expression is shown as it is written, with no meter.
const isFixed = (limit) => !Number.isNaN(Number(limit));

const amount = (value) =>
  isFixed(value) ? String(value).replace(/^\d+/, (whole) => count(BigInt(whole))) : value;

const shareOf = ({ spent, limit }) =>
  isFixed(limit) ? (Number(limit) ? Number(spent) / Number(limit) : 1) : 0;

function budgetCard(budget) {
  const pots = budget.pots.toSorted((a, b) => shareOf(b) - shareOf(a)).map(potRow);
  const rest = pots.slice(MOST_POTS);
  return card(
    budget.name,
    [
      budget.per.length > 0 && badge("plain", t("per {keys}", { keys: budget.per.join(", ") })),
      budget.distinct && badge("plain", t("different values")),
      badge("plain", budget.window ?? t("no reset")),
      badge("plain", budget.over === "ask" ? t("asks when over") : t("denies when over")),
    ],
    pots.slice(0, MOST_POTS),
    rest.length > 0 &&
      h("details", h("summary", t("{n} more", { n: rest.length })), h(".stack.tight", rest)),
    !pots.length &&
      h("p.faint", t("No recent spending. The limit is {limit}.", { limit: amount(budget.limit) })),
  );
}

function potRow(pot) {
  const share = shareOf(pot);
  const keys = pot.per?.map((key) => (typeof key === "string" ? key : stringify(key))).join(", ");
  const name = pot.seal ? t("Seal {id}", { id: pot.seal.slice(0, 8) }) : keys || t("Everybody");
  const tone = share >= 1 ? "deny" : share >= NEARLY_FULL ? "step_up" : "info";
  return h(
    ".pot",
    h("span.clip", name),
    h("span", h("b", amount(pot.spent)), h("span.faint", ` / ${amount(pot.limit)}`)),
    isFixed(pot.limit) &&
      h(".meter", { "data-tone": tone, "--share": Math.min(share, 1), "aria-hidden": "true" }),
  );
}

function sessionsCard({ sessions, total }) {
  if (!total) {
    const text = t("A host opens a session with the user's goal, before its agent starts.");
    return h(".card", empty("approvals", t("No open sessions"), text));
  }
  const columns = [
    t("Session"),
    t("Agent and user"),
    t("Labels"),
    t("Allowed calls"),
    t("Expires"),
    "",
  ];
  const cells = (each) => [
    [
      h("a.clip", { href: link("decisions", { session: each.id }) }, each.id),
      h("small.clip.faint", { title: each.goal }, each.goal),
    ],
    [h("span.clip", each.agent_id), h("small.clip.faint", each.user)],
    [
      each.sealed && badge("info", t("Sealed")),
      each.labels.map((label) => badge("step_up", label)),
    ],
    count(each.calls),
    ago(each.expires_at),
    may("close_session") && h("button.small", { onclick: () => confirmEnd(each.id) }, t("End")),
  ];
  const some =
    total > sessions.length && h("small.faint", t("The latest {n}", { n: sessions.length }));
  const listed = card(
    [t("Open sessions"), badge("plain", count(total))],
    some,
    table(columns, sessions.map(cells)),
  );
  listed.classList.add("flush", "sessions");
  return listed;
}

function confirmEnd(session) {
  const text = t(
    "Its agent can make no more calls in it, and its approvals lapse. What it spent stays spent.",
  );
  dialog(
    t("End this session?"),
    [h("code", session), h("p", text)],
    t("End the session"),
    async () => {
      await ask("close_session", { session });
      toast(t("The session has ended."));
      redraw();
    },
  );
}
