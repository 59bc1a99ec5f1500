import { GuardError } from "./errors.js";
import { exactJson } from "./json.js";
import { Session } from "./session.js";
import type { Answer, Body, Decision, Operation } from "./types.js";

// Proxies end a request that is silent for a minute.
const LONGEST_WAIT_SECONDS = 30;

export interface GuardOptions {
  /** By default, `http://127.0.0.1:8787`. */
  url?: string | URL;
  token: string;
  /** How long to wait for an answer. By default, 30. */
  timeoutSeconds?: number;
  /** For a proxy, a private certificate authority or more headers. */
  fetch?: typeof fetch;
}

/** A connection to `guard serve`. Each method throws a `GuardError` unless the gate answers. */
export class Guard {
  readonly #options: GuardOptions;

  constructor(options: GuardOptions) {
    this.#options = { ...options };
  }

  /** Decides a call. Run it only if `execution_allowed` is true. */
  decide(
    tool: string,
    args: object = {},
    request: Partial<Body<"decide">> = {},
  ): Promise<Decision> {
    return this.send("decide", { ...request, tool, arguments: args });
  }

  /** Opens a session with the user's goal, or a seal, before the agent reads anything else. */
  async session(request: Body<"open_session"> = {}): Promise<Session> {
    const { session, token } = await this.send("open_session", request);
    return new Session(this, session, token);
  }

  /** Gives the approval once it has been answered, or as it stands when the time is up. */
  async waitApproval(approvalId: string, seconds: number): Promise<Answer<"wait_approval">> {
    const deadline = performance.now() + seconds * 1000;
    for (let left = seconds; ;) {
      const timeout_seconds = Math.min(left, LONGEST_WAIT_SECONDS);
      const approval = await this.send("wait_approval", {
        approval_id: approvalId,
        timeout_seconds,
      });
      left = (deadline - performance.now()) / 1000;
      if (approval.status !== "pending" || left <= 0) return approval;
    }
  }

  /** Any operation of the protocol, with the types of its body and its answer. */
  async send<Name extends Operation>(operation: Name, body: Body<Name>): Promise<Answer<Name>> {
    const {
      url = "http://127.0.0.1:8787",
      token,
      timeoutSeconds = 30,
      fetch = globalThis.fetch,
    } = this.#options;
    const waits = (body as { timeout_seconds?: number }).timeout_seconds ?? 0;
    const request: RequestInit = {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: exactJson(body),
      // Whoever a redirect leads to is not the gate.
      redirect: "error",
      signal: AbortSignal.timeout(Math.ceil((timeoutSeconds + waits) * 1000)),
    };
    let response, answer;
    try {
      response = await fetch(`${String(url).replace(/\/+$/, "")}/v1/${operation}`, request);
      answer = await response.json();
    } catch (cause) {
      throw new GuardError("gate_unavailable", `${operation}: the gate gave no answer`, { cause });
    }
    if (response.status === 200 && answer) return answer;
    const { code = "gate_unavailable", message = `status ${response.status}` } =
      answer?.error ?? {};
    throw new GuardError(code, `${operation}: ${message}`);
  }
}
