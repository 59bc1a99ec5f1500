// A host in Node 18 or later: ask before each tool call, run it only if allowed, report the result.
//
//   export SEALGUARD_TOKEN=$(openssl rand -hex 32)
//   guard serve --policy examples/node/policy.yaml --store sqlite:///:memory: &
//   node examples/node/client.mjs

const url = process.env.SEALGUARD_URL ?? "http://127.0.0.1:8787";

// Any failure throws, so a gate that can't be reached runs no tool.
async function send(operation, body) {
  const response = await fetch(`${url}/v1/${operation}`, {
    method: "POST",
    headers: {
      authorization: `Bearer ${process.env.SEALGUARD_TOKEN}`,
      "content-type": "application/json",
    },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(`${operation}: ${answer.error.message}`);
  return answer;
}

// Returns what the model should see: the tool's result, or the gate's guidance.
async function guarded(session, tool, args, run) {
  const decision = await send("decide", { session, tool, arguments: args });
  if (decision.execution_allowed !== true) return decision.human_readable_guidance;
  let status = "unknown"; // A tool that throws may still have had its effect.
  let result = null;
  try {
    result = await run(args);
    status = "succeeded";
    return result;
  } finally {
    await send("record_result", { decision_id: decision.decision_id, status, result });
  }
}

const refund = async ({ order, amount }) => `Refunded ${amount} on order ${order}.`;

const { session } = await send("open_session", {
  agent_id: "support-agent",
  user: "ann",
  goal: "Refund order 17",
});
// Amounts go as strings, which the gate reads exactly.
for (const [order, amount] of [["17", "60.10"], ["18", "5"], ["17", "60.10"]]) {
  console.log(await guarded(session, "refund", { order, amount }, refund));
}
await send("close_session", { session });
