import type { Guard } from "./guard.js";
import { protect, type ProtectOptions } from "./protect.js";
import type { Body, Claim, Decision } from "./types.js";

/** `Guard.session` opens one. `new Session(guard, id)` takes up one that is already open. */
export class Session {
  constructor(
    readonly guard: Guard,
    readonly id: string,
    /** A credential for an agent, which can ask only for decisions in this session. */
    readonly agentToken?: string,
  ) {}

  /** `Guard.decide`, in this session. */
  decide(
    tool: string,
    args: object = {},
    request: Partial<Body<"decide">> = {},
  ): Promise<Decision> {
    return this.guard.decide(tool, args, { ...request, session: this.id });
  }

  /**
   * Wraps a function so that it runs only on an allow, and its result is recorded.
   * Its first parameter is the call's arguments. Any others pass through, unseen by the gate.
   */
  protect<Args extends object, Rest extends unknown[], Result>(
    run: (args: Args, ...rest: Rest) => Result,
    options: ProtectOptions<Args> = {},
  ): (args: Args, ...rest: Rest) => Promise<Awaited<Result>> {
    return protect(this, run, options);
  }

  /** Adds a later message of the user's. Never add anything else: it becomes trusted. */
  async addToGoal(text: string): Promise<void> {
    await this.guard.send("add_to_goal", { session: this.id, text });
  }

  /** Says who the user is, once they have signed in. It can't be changed afterwards. */
  async bindUser(user: string): Promise<void> {
    await this.guard.send("bind_user", { session: this.id, user });
  }

  /** Gives every later decision these claims, in place of any about the same literals. */
  async attachClaims(claims: Claim[], { replace = false } = {}): Promise<void> {
    await this.guard.send("attach_claims", { session: this.id, claims, replace });
  }

  async close(): Promise<void> {
    await this.guard.send("close_session", { session: this.id });
  }
}
