/** A call's lifecycle: decide, get any approval and decide again, run, record. */

import { GuardError, NeedsApprovalError, PermissionDeniedError } from "./errors.js";
import { exactJson } from "./json.js";
import type { Session } from "./session.js";
import type { Body, Claim, Decision } from "./types.js";

type Status = Body<"record_result">["status"];
type ApprovalAnswer = Omit<Body<"approve">, "approval_id">;

/** What the gate says of a result that it can't hold. The call is then recorded without it. */
const UNFIT = ["invalid_input", "limit_reached"];

export interface ProtectOptions<Args> {
  /** By default, the function's name. */
  tool?: string;
  claims?: Claim[] | ((args: Args) => Claim[] | Promise<Claim[]>);
  /** Errors that mean that the tool did nothing, so that its spend is released. */
  noEffect?: (abstract new (...args: never[]) => unknown)[];
  /** Gives the body of `approve`, or nothing if it has answered the approval itself or can't. */
  onApproval?: (decision: Decision) => ApprovalAnswer | void | Promise<ApprovalAnswer | void>;
  /** How long to wait for somebody else to answer an approval. */
  waitSeconds?: number;
}

export function protect<Args extends object, Rest extends unknown[], Result>(
  session: Session,
  run: (args: Args, ...rest: Rest) => Result,
  {
    tool = run.name,
    claims = [],
    noEffect = [],
    onApproval,
    waitSeconds = 0,
  }: ProtectOptions<Args>,
): (args: Args, ...rest: Rest) => Promise<Awaited<Result>> {
  if (!tool) throw new TypeError("a function with no name needs the option `tool`");
  if (Object.prototype.toString.call(run).includes("Generator")) {
    throw new TypeError(
      "a generator can't be protected: it would run after its result was recorded",
    );
  }
  const { guard } = session;

  async function decide(args: Args): Promise<Decision> {
    const call_id = crypto.randomUUID();
    const given = typeof claims === "function" ? await claims(structuredClone(args)) : claims;
    try {
      return await session.decide(tool, args, { claims: given, call_id });
    } catch (error) {
      // An allow may have been lost on its way here, and would keep its spend.
      const release = { session: session.id, call_id, status: "failed" } as const;
      if (error instanceof GuardError && error.code === "gate_unavailable") {
        void guard.send("record_result", release).catch(() => {});
      }
      throw error;
    }
  }

  async function admit(args: Args): Promise<Decision> {
    let decision = await decide(args);
    const { approval_id } = decision;
    if (approval_id && (onApproval || waitSeconds)) {
      const answer = await onApproval?.(decision);
      if (answer) await guard.send("approve", { ...answer, approval_id });
      if (waitSeconds) await guard.waitApproval(approval_id, waitSeconds);
      decision = await decide(args);
    }
    if (decision.execution_allowed === true) return decision;
    const needsApproval = decision.reason === "approval_required";
    throw new (needsApproval ? NeedsApprovalError : PermissionDeniedError)(decision);
  }

  /** The tool has run, so its caller gets its outcome even if that can't be recorded. */
  async function record(
    { decision_id }: Decision,
    status: Status,
    result: unknown = null,
  ): Promise<void> {
    await guard
      .send("record_result", { decision_id, status, result })
      .catch((error: unknown) => {
        if (error instanceof GuardError && !UNFIT.includes(error.code)) throw error;
        return guard.send("record_result", { decision_id, status });
      })
      .catch((error: unknown) => console.error("sealguard: a result was not recorded:", error));
  }

  return async function (this: unknown, given: Args, ...rest: Rest): Promise<Awaited<Result>> {
    if (typeof given !== "object" || given === null || Array.isArray(given)) {
      throw new TypeError("a protected function takes its arguments as one object");
    }
    exactJson(given); // Before the copy, which would make plain data of any class.
    // The caller may change its own object while the gate is being asked.
    const args = structuredClone(given);
    const decision = await admit(args);
    let result;
    try {
      result = await run.call(this, args, ...rest);
    } catch (error) {
      await record(decision, noEffect.some((kind) => error instanceof kind) ? "failed" : "unknown");
      throw error;
    }
    await record(decision, "succeeded", result);
    return result;
  };
}
