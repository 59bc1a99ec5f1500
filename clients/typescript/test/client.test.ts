// Run by tests/integration/test_typescript.py, from the packed client, against a real server.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { test, type TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Guard, GuardError, NeedsApprovalError, PermissionDeniedError, Session } from "sealguard";
import type { Claim } from "sealguard";

const options = { url: process.env.SEALGUARD_URL!, token: process.env.SEALGUARD_TOKEN! };
const guard = new Guard(options);
const manager = { approver: "maria", roles: ["manager"] };
const never = () => assert.fail("the tool ran");

interface Payment {
  pot: string;
  amount: number;
}

async function serve(t: TestContext, listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test("a protected function runs until its budget is spent", async () => {
  const session = await guard.session({ user: "ann" });
  const pay = session.protect(function pay({ amount }: Payment, unit: string) {
    return `${amount} ${unit}`;
  });
  const paid: string = await pay({ pot: "a", amount: 60.1 }, "EUR");
  assert.equal(paid, "60.1 EUR");
  await assert.rejects(pay({ pot: "a", amount: 40 }, "EUR"), (error) => {
    assert.ok(error instanceof PermissionDeniedError);
    assert.equal(error.message, error.decision.human_readable_guidance);
    return error.code === "budget_exceeded";
  });
  await pay({ pot: "a", amount: 39.9 }, "EUR");
});

test("its result is recorded, even one that is not JSON", async () => {
  const session = await guard.session();
  const lookup = session.protect(({ result }: { result: boolean }) => ({ paid: result }), {
    tool: "lookup",
  });
  await lookup({ result: true });
  assert.equal((await session.decide("ship")).decision, "allow");
  const odd = new Map();
  assert.equal(await session.protect(() => odd, { tool: "lookup" })({}), odd);
  assert.equal((await session.decide("ship")).execution_allowed, false);
});

test("only an error that had no effect releases the spend", async () => {
  const session = await guard.session();
  for (const [error, expected] of [
    [new RangeError(), "allow"],
    [new Error(), "deny"],
  ] as const) {
    const pay = session.protect(() => Promise.reject(error), {
      tool: "pay",
      noEffect: [RangeError],
    });
    await assert.rejects(pay({ pot: "b", amount: 100 }), (thrown) => thrown === error);
    const next = await session.decide("pay", { pot: "b", amount: 1 }, { dry_run: true });
    assert.equal(next.decision, expected);
  }
});

test("the tool gets the arguments that the gate saw", async () => {
  const session = await guard.session();
  const mail = session.protect((args: { to: unknown[] }) => args.to, { tool: "mail" });
  const args = { to: ["ann@shop.example"] };
  const sending = mail(args);
  args.to.push("eve@evil.example");
  assert.deepEqual(await sending, ["ann@shop.example"]);
  const eve = "eve@evil.example";
  const hidden = [
    new Set([eve]),
    new URL(`mailto:${eve}`),
    { eve, toJSON: () => "" },
    () => eve,
    NaN,
  ];
  for (const to of hidden) await assert.rejects(mail({ to: [to] }), TypeError);
  assert.equal((await guard.decide("big", { id: 9007199254740993n })).decision, "allow");
  assert.equal((await guard.decide("big", { id: 9007199254740992n })).decision, "deny");
});

test("an approval is asked for, given by a callback, or waited for", async () => {
  const session = await guard.session({ user: "ann" });
  const wire = ({ to }: { to: string }) => to;
  await assert.rejects(session.protect(wire)({ to: "a" }), NeedsApprovalError);
  await assert.rejects(
    session.protect(wire, { waitSeconds: 0.05 })({ to: "a" }),
    NeedsApprovalError,
  );
  assert.equal(await session.protect(wire, { onApproval: () => manager })({ to: "b" }), "b");
  const cancel = session.protect(() => "done", {
    tool: "cancel",
    onApproval: () => ({ approver: "ann" }),
  });
  assert.equal(await cancel({}), "done");

  const answered = (answer: object) =>
    session.protect(wire, {
      waitSeconds: 60,
      onApproval({ approval_id }) {
        const body = { approval_id: approval_id!, ...manager, ...answer };
        void setTimeout(100).then(() => guard.send("approve", body));
      },
    });
  assert.equal(await answered({})({ to: "c" }), "c");
  const rejected = answered({ granted: false, note: "Use the form" })({ to: "d" });
  await assert.rejects(rejected, { code: "approval_rejected", message: /Use the form/ });
});

test("a session gets its user and claims later, and its agent can only ask", async () => {
  const session = await guard.session();
  const agent = new Guard({ ...options, token: session.agentToken! });
  const mfa: Claim = { predicate: "mfa", arguments: ["ann"], status: "verified" };
  await session.bindUser("ann");
  assert.equal((await agent.decide("secure")).decision, "step_up");
  assert.equal(
    await session.protect(() => 1, { tool: "secure", claims: async () => [mfa] })({}),
    1,
  );
  await session.attachClaims([mfa]);
  assert.equal((await agent.decide("secure")).decision, "allow");
  await assert.rejects(agent.session(), { code: "forbidden" });
  await session.close();
  await assert.rejects(session.addToGoal("more"), { code: "unknown_session" });
  // @ts-expect-error The types know each operation's keys.
  await assert.rejects(guard.send("bind_user", { session: session.id }), { code: "invalid_input" });
});

test("nothing but the gate's own allow runs a tool", async (t) => {
  const session = await guard.session();
  const listeners: RequestListener[] = [
    () => {},
    (request) => request.socket.destroy(),
    (_, response) => response.end("<html>"),
    (_, response) => response.end("null"),
    (_, response) => response.end('{"execution_allowed": "false"}'),
    (_, response) => response.writeHead(502).end('{"execution_allowed": true}'),
    (request, response) => response.writeHead(307, { location: options.url + request.url }).end(),
  ];
  for (const listener of listeners) {
    const broken = new Guard({ ...options, url: await serve(t, listener), timeoutSeconds: 0.2 });
    const lookup = new Session(broken, session.id).protect(never, { tool: "lookup" });
    await assert.rejects(lookup({}), GuardError);
  }
});

test("an allow that is lost on its way is released", async () => {
  let released: Promise<unknown> | undefined;
  const losing = new Guard({
    ...options,
    async fetch(url, request) {
      const answer = fetch(url, request);
      if (String(url).endsWith("record_result")) released = answer;
      return String(url).endsWith("decide")
        ? answer.then(() => Promise.reject(new Error()))
        : answer;
    },
  });
  const payment = { pot: "c", amount: 100 };
  const pay = (await losing.session()).protect(never, { tool: "pay" });
  await assert.rejects(pay(payment), { code: "gate_unavailable" });
  await released;
  assert.equal((await guard.decide("pay", payment)).decision, "allow");
});

test("what can't be protected is refused at once", async () => {
  const session = await guard.session();
  assert.throws(() => session.protect(async function* lookup() {}), /generator/);
  assert.throws(() => session.protect(() => 1), /no name/);
  await assert.rejects(session.protect(never)("17" as never), /one object/);
});
