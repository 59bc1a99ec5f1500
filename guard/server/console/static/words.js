// The gate's codes in plain words. A code that isn't here is shown as it is.

import { t } from "./i18n.js";

export const OUTCOMES = ["allow", "step_up", "deny"];

const lookUp = (table) => (code) => (Object.hasOwn(table(), code) ? table()[code] : code);

export const outcome = lookUp(() => ({
  allow: t("Allowed"),
  step_up: t("Stepped up"),
  deny: t("Denied"),
}));

export const reasons = () => ({
  allowed: t("Every check passed"),
  conflict: t("Conflicting evidence"),
  unknown_agent: t("Unknown agent"),
  seal_invalid: t("Invalid seal"),
  forbidden: t("Forbidden"),
  unknown_tool: t("Unknown tool"),
  out_of_scope: t("Out of scope"),
  outside_seal: t("Outside the seal"),
  constraint_violated: t("Constraint violated"),
  budget_exceeded: t("Budget exceeded"),
  precondition_contradicted: t("Precondition is false"),
  approval_rejected: t("Rejected by a person"),
  gate_error: t("Gate error"),
  cancelled: t("Cancelled"),
  invalid_input: t("Invalid input"),
  limit_reached: t("Limit reached"),
  evidence_unavailable: t("Evidence unavailable"),
  precondition_not_verified: t("Evidence needed"),
  approval_required: t("Approval needed"),
});

export const reason = lookUp(reasons);

export const status = lookUp(() => ({
  pending: t("Pending"),
  granted: t("Approved"),
  rejected: t("Rejected"),
  expired: t("Expired"),
  used: t("Used"),
  standing: t("In force for the session"),
  succeeded: t("Succeeded"),
  failed: t("Failed"),
  unknown: t("Unknown"),
}));

export const risk = lookUp(() => ({
  high: t("High risk"),
  medium: t("Medium risk"),
  low: t("Low risk"),
}));

export const changeKind = lookUp(() => ({
  added: t("Added"),
  removed: t("Removed"),
  changed: t("Changed"),
}));

export const direction = lookUp(() => ({
  newly_allowed: t("Newly allowed"),
  loosened: t("Loosened"),
  newly_blocked: t("Newly blocked"),
  tightened: t("Tightened"),
  other_reason: t("Other reason"),
  unjudged: t("Can't be judged"),
  unchanged: t("Unchanged"),
}));

export const event = lookUp(() => ({
  loaded: t("Loaded"),
  refused: t("Refused"),
  draft_approved: t("Draft applied"),
  alias_approved: t("Alias accepted"),
  rolled_back: t("Rolled back"),
}));

export const stepKind = lookUp(() => ({
  input: t("Input"),
  measurement: t("Measurement"),
  rule: t("Rule"),
}));

export const remedyKind = lookUp(() => ({
  evidence: t("Bring evidence"),
  approval: t("Get approval"),
  call: t("Call first"),
  lower: t("Lower"),
  wait: t("Wait"),
}));

export const verdict = lookUp(() => ({
  confirmed: t("Analysis found a call that the draft treats more leniently"),
  possible: t("The draft may treat some call more leniently"),
  none: t("The draft treats no call more leniently"),
  limit: t("The analysis stopped at its limit"),
}));
