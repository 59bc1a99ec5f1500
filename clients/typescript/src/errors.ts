import type { Decision } from "./types.js";

/** The gate refused an operation, or gave no answer. Then `code` is `gate_unavailable`. */
export class GuardError extends Error {
  constructor(
    readonly code: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** A protected function was not run. The message is the guidance, which a model may be shown. */
export class CallStoppedError extends GuardError {
  constructor(readonly decision: Decision) {
    super(decision.reason, decision.human_readable_guidance);
  }
}

/** The call was denied, or stepped up for something that no approval can answer. */
export class PermissionDeniedError extends CallStoppedError {}

/** The call may run once `decision.approval_id` has been granted. */
export class NeedsApprovalError extends CallStoppedError {}
