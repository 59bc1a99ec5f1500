// One call, tried under the draft or as a dry run of the policy in force.

import { ask, may } from "./api.js";
import { fill, h } from "./dom.js";
import { parse } from "./exact.js";
import { findingsList, remediesList } from "./findings.js";
import { t } from "./i18n.js";
import { choice, field, notice, outcomeBadge, working } from "./parts.js";
import { proofCard } from "./proof.js";
import * as words from "./words.js";

const CLAIMS_EXAMPLE = '[{"predicate": "user_authenticated", "status": "verified"}]';

/** Fill the playground's fields, each with the text that it is to hold. */
export const keepCall = (texts) => sessionStorage.setItem("call", JSON.stringify(texts));

export function playground(draftText, file) {
  const kept = JSON.parse(sessionStorage.getItem("call")) ?? {};
  const control = (tag, name, attributes) =>
    Object.assign(h(tag, { name, spellcheck: "false", ...attributes }), {
      value: kept[name] ?? "",
    });
  const texts = () => Object.fromEntries(new FormData(form));
  const [result, about] = [h(".stack", { "aria-live": "polite" }), h("small.faint")];
  const goal = field(t("The user's goal"), control("input", "goal"));
  let isLive;

  function aim(live) {
    isLive = goal.hidden = live;
    fill(result);
    fill(
      about,
      live
        ? t("A dry run with real evidence, history and budgets. It is logged, and spends nothing.")
        : t("Starts with no history and full budgets, and asks no service."),
    );
  }

  const onsubmit = working(async () => {
    const { arguments: values, claims, goal, ...names } = texts();
    const call = {
      ...Object.fromEntries(Object.entries(names).filter(([, text]) => text)),
      arguments: read(t("Arguments"), values),
      claims: read(t("Claims"), claims),
    };
    const asked = isLive
      ? ask("decide", call)
      : ask("try_call", { ...call, goal: goal || undefined, draft: draftText(), file });
    fill(result, answerView(await asked));
    result.scrollIntoView({ block: "nearest" });
  }, result);

  const form = h(
    "form.stack",
    { onsubmit, oninput: () => keepCall(texts()) },
    h(
      ".thirds",
      field(t("Tool"), control("input", "tool", { required: true })),
      field(t("Agent"), control("input", "agent_id", { placeholder: "default" })),
      field(t("User"), control("input", "user")),
    ),
    field(
      t("Arguments"),
      control("textarea", "arguments", { rows: 4, placeholder: '{"amount": 40}' }),
    ),
    h(
      "details",
      { open: Boolean(kept.claims || kept.goal) },
      h("summary", t("Evidence and goal")),
      h(
        ".stack",
        field(t("Claims"), control("textarea", "claims", { rows: 3, placeholder: CLAIMS_EXAMPLE })),
        goal,
      ),
    ),
    h(
      ".row",
      may("decide") &&
        choice(
          t("Policy"),
          [
            [false, t("Draft")],
            [true, t("In force")],
          ],
          false,
          aim,
        ),
      h(".row.end", h("button.primary", t("Decide"))),
    ),
    about,
  );
  aim(false);
  return h(".stack", form, result);
}

function read(name, text) {
  if (!text.trim()) return undefined;
  try {
    JSON.parse(text);
    return parse(text);
  } catch (error) {
    throw new Error(t("{name}: not valid JSON. {problem}", { name, problem: error.message }));
  }
}

function answerView({ decision, reason, findings, remedies, lacks, proof }) {
  const what = lacks?.map((each) => each.detail).join(", ");
  const assumesNoPast = lacks && proof?.some((step) => step.source === "store");
  return [
    h(".row.answer", outcomeBadge(decision), h("b", words.reason(reason))),
    what && notice("step_up", t("A real call would also fetch or check: {what}", { what })),
    assumesNoPast && notice("info", t("This answer assumes that no call came before it.")),
    findings.length > 0 && findingsList(findings),
    remedies?.length > 0 && remediesList(remedies),
    proof && proofCard(proof, decision, { isCramped: true }),
  ];
}
