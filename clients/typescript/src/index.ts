export {
  CallStoppedError,
  GuardError,
  NeedsApprovalError,
  PermissionDeniedError,
} from "./errors.js";
export { Guard, type GuardOptions } from "./guard.js";
export type { ProtectOptions } from "./protect.js";
export { Session } from "./session.js";
export type { Answer, Approval, Body, Claim, Decision, Operation } from "./types.js";
