// The inbox. A card never moves once it is shown, so a click can't land on another call.

import { ask, may, me } from "../api.js";
import { fill, h } from "../dom.js";
import { findingsList } from "../findings.js";
import { t } from "../i18n.js";
import { ago, badge, choice, empty, every, facts, heading, link, working } from "../parts.js";
import { argumentsView, deceptionWarning, isFolded, named, spelled } from "../values.js";
import * as words from "../words.js";

const POLL_MS = 5000;
const PAGE = 50;
const TONES = { pending: "step_up", granted: "allow", standing: "allow", rejected: "deny" };

export default async function approvals({ query, signal }) {
  const view = query.has("id") ? "one" : query.get("view") === "answered" ? "answered" : "pending";
  const asked = {
    one: { approval_id: query.get("id") },
    pending: { status: "pending" },
    answered: {},
  };
  const [list, end, shown] = [h(".stack"), h("div"), new Set()];
  let room = PAGE;

  async function load() {
    let found = (await ask("list_approvals", asked[view])).approvals;
    if (view === "answered") found = found.filter((each) => each.status !== "pending").reverse();
    const fresh = found.filter((each) => !shown.has(each.id));
    const added = fresh.splice(0, room - shown.size);
    added.forEach((each) => shown.add(each.id));
    list.append(...added.map(approvalCard));
    const more = working(() => {
      room += PAGE;
      return load();
    });
    fill(
      end,
      !shown.size && h(".card", nothing(view)),
      fresh.length > 0 && h(".row.centred", h("button", { onclick: more }, t("Show more"))),
    );
  }

  await load();
  if (view === "pending") every(POLL_MS, signal, load);
  const views = [
    ["pending", t("Pending")],
    ["answered", t("Closed")],
  ];
  const switcher = choice(
    t("View"),
    views,
    view,
    (view) => (location.hash = link("approvals", { view })),
  );
  const lead = t("An approval covers exactly the call shown. It runs when the agent asks again.");
  return [heading(t("Approvals"), lead, switcher), list, end];
}

const nothing = (view) =>
  view === "pending"
    ? empty(
        "approvals",
        t("Nothing is waiting"),
        t("A call appears here when the policy asks for a person's approval."),
      )
    : empty(
        "approvals",
        t("Nothing has been answered lately"),
        t("The audit log keeps every answer."),
      );

function approvalCard(approval) {
  const [state, footer] = [h("span"), h("footer", { tabindex: -1 })];
  const call = h(
    ".stack.tight",
    h("h3", t("Exactly what would run")),
    argumentsView(approval.arguments, approval.redacted),
    facts(
      [t("Agent"), named(approval.agent_id)],
      [t("User"), approval.user && named(approval.user)],
      [t("Session"), approval.session && named(approval.session)],
    ),
  );
  const title = h("h2", h("code", spelled(approval.tool)), state);
  const why = h(
    ".stack.tight",
    h("h3", t("Why it needs approval")),
    findingsList(approval.findings),
    facts(
      [t("Must be confirmed by"), approval.confirm && named(approval.user)],
      [t("Needs the role"), approval.roles.map((anyOf) => anyOf.join(" / ")).join(" + ")],
      [t("Asked"), ago(approval.created_at)],
      [t("Expires"), approval.status === "pending" && ago(approval.expires_at)],
    ),
  );
  const proof =
    may("decision") && h("a", { href: `#/decisions/${approval.decision_id}` }, t("See the proof"));

  function update(now) {
    fill(state, badge(TONES[now.status] ?? "plain", words.status(now.status)));
    const names = now.approvers
      .map((each) => (each.via ? `${each.name} (${each.via})` : each.name))
      .join(", ");
    const answered = (next) => {
      footer.style.minHeight = `${footer.offsetHeight}px`;
      update(next);
      footer.focus();
      dispatchEvent(new Event("answered"));
    };
    const isOpen = ["pending", "granted", "standing"].includes(now.status);
    const form = isOpen && may("approve") && answerForm(now, call, answered);
    const text = names && h("p.faint", t("Answered by {names}", { names }));
    const covers =
      isOpen &&
      now.scope === "session" &&
      h("p", t("Also for repeats in this session, as far as the policy lets them vary"));
    const note = now.note && facts([t("Note for the agent"), spelled(now.note)]);
    fill(footer, text, note, covers, form);
  }

  update(approval);
  const warning = deceptionWarning(call) || deceptionWarning(title);
  return h(
    "article.card.approval",
    h("header", title, proof),
    warning,
    h(".split", call, why),
    footer,
  );
}

function answerForm(approval, call, answered) {
  const isPending = approval.status === "pending";
  const problem = h(".whole");
  const name = h("input", {
    required: true,
    value: sessionStorage.getItem("approver"),
    autocomplete: "name",
  });
  const roles = [...new Set(approval.roles.flat())].map((value) =>
    h("input", { type: "checkbox", value }),
  );
  const forSession = h("input", { type: "checkbox" });
  const note = h("input", { maxlength: 1000 });

  const onsubmit = working(async ({ submitter }) => {
    const granted = submitter.value === "approve";
    if (granted && isFolded(call)) throw new Error(t("Open the whole call before you approve it."));
    const body = {
      approval_id: approval.id,
      granted,
      scope: forSession.checked ? "session" : "once",
    };
    if (note.value.trim()) body.note = note.value.trim();
    if (me.vouches) {
      sessionStorage.setItem("approver", name.value);
      body.approver = name.value.trim();
      body.roles = roles.filter((box) => box.checked).map((box) => box.value);
    }
    answered(await ask("approve", body));
  }, problem);

  // Enter in a field would press the first button, and an answer must be chosen.
  const onkeydown = (event) =>
    event.key === "Enter" && event.target.matches("input") && event.preventDefault();
  return h(
    "form.row",
    { onsubmit, onkeydown },
    me.vouches && [
      h("label.check", t("Your name"), name),
      roles.map((box) => h("label.check", box, t("I hold the role {role}", { role: box.value }))),
    ],
    isPending &&
      approval.session &&
      h(
        "label.check",
        forSession,
        t("Also for repeats in this session, as far as the policy lets them vary"),
      ),
    h("label.check", t("Note for the agent"), note),
    h(
      ".row.end",
      h("button.danger", { value: "reject" }, isPending ? t("Reject") : t("Withdraw")),
      isPending && h("button.primary", { value: "approve" }, t("Approve")),
    ),
    problem,
  );
}
