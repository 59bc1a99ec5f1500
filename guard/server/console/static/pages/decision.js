// One recorded decision: the call, why it came out so, and what became of it.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { stringify } from "../exact.js";
import { findingsList } from "../findings.js";
import { date, t } from "../i18n.js";
import { badge, card, facts, heading, link, notice, outcomeBadge } from "../parts.js";
import { keepCall } from "../playground.js";
import { proofCard } from "../proof.js";
import { argumentsView, deceptionWarning } from "../values.js";
import * as words from "../words.js";

export default async function decision({ id }) {
  const { record, related, is_intact: isIntact } = await ask("decision", { id });
  const {
    answer,
    case: { call, session, approval },
  } = record;
  const shown = call && argumentsView(call.arguments);
  const replay = {
    href: link("policy", { tab: "playground" }),
    onclick: () => keepCall(asTrial(record)),
  };
  const approvers = approval?.approvers.map((each) => each.name).join(", ");
  return [
    h("a.back", { href: "#/decisions" }, t("All decisions")),
    heading(
      [
        h("span", call?.tool ?? t("Unreadable request")),
        outcomeBadge(answer.decision),
        record.dry_run && badge("plain", t("Dry run")),
      ],
      `${words.reason(answer.reason)} · ${date(record.logged_at)}`,
      record.approval_id &&
        h(
          "a.button",
          { href: link("approvals", { id: record.approval_id }) },
          t("See the approval"),
        ),
      call && h("a.button", replay, t("Try in the playground")),
    ),
    !isIntact &&
      notice("deny", t("A record of this call does not match its hash. Run guard audit verify.")),
    shown && deceptionWarning(shown),
    h(
      ".halves",
      call &&
        card(
          t("Call"),
          null,
          shown,
          facts(
            [t("Agent"), call.agent_id],
            [t("User"), call.user],
            [
              t("Session"),
              session && h("a", { href: link("decisions", { session: session.id }) }, session.id),
            ],
            [t("Approved by"), approvers],
          ),
        ),
      answer.findings.length > 0 && card(t("Findings"), null, findingsList(answer.findings)),
      related.length > 0 &&
        card(t("Also on this call"), null, h("ul.findings", related.map(happening))),
    ),
    proofCard(record.proof, answer.decision),
    card(
      t("Record"),
      isIntact && badge("allow", t("Matches its hash")),
      facts(
        [t("Policy"), answer.policy_version],
        [t("Place in the log"), record.seq],
        [t("Decision id"), h("code", record.decision_id)],
        [t("Case id"), record.case_id],
        [t("Decision hash"), h("code", answer.decision_hash)],
        [t("Record hash"), h("code", record.hash)],
      ),
    ),
  ];
}

function happening(record) {
  const said = {
    receipt: () => t("Result: {status}", { status: words.status(record.status) }),
    approval: () =>
      record.granted
        ? t("Approved by {name}", { name: record.approver })
        : t("Rejected by {name}", { name: record.approver }),
    decision: () =>
      h("a", { href: `#/decisions/${record.seq}` }, words.outcome(record.answer.decision)),
    released: () => t("Reservation released"),
  };
  return h(
    "li",
    h("b", said[record.kind]?.() ?? record.kind),
    h("small.faint", date(record.logged_at)),
    record.external_execution_id && h("p", h("code", record.external_execution_id)),
  );
}

/** The claims that it read go along, since the playground asks no service for them. */
function asTrial({ case: { call, read_set: readSet } }) {
  const read = readSet.flatMap((each) => each.claims).filter((claim) => claim.origin !== "policy");
  const claims = read.map(({ origin, predicate, ...rest }) => ({ predicate, ...rest }));
  return {
    tool: call.tool,
    agent_id: call.agent_id,
    user: call.user ?? "",
    arguments: stringify(call.arguments, 2),
    claims: claims.length ? stringify(claims, 2) : "",
  };
}
