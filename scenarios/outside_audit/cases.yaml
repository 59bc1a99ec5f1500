guard_test: 1
agent_id: support
user: ann

cases:
  - name: a large refund waits for a manager
    tool: refund
    arguments: {amount: 600}
    expect: step_up
    hash: ccadb2871333368c5bcc84573e68725753b7e284fe2df9279ad801cf65a078bc
    checks_hash: aa359937c87ddcdfeb341226414ffc4dda398bc4b71b1cc044aac7d1fb24adf3

  - name: small refunds stop at the day's limit
    steps:
      - {tool: refund, arguments: {amount: 500}, expect: allow, hash: 6ed8b90dc24a662c56b008d817c41396bff624c04555ede4eefa1156120ea5f0, checks_hash: aa359937c87ddcdfeb341226414ffc4dda398bc4b71b1cc044aac7d1fb24adf3}
      - {tool: refund, arguments: {amount: 500}, expect: allow, hash: 6ed8b90dc24a662c56b008d817c41396bff624c04555ede4eefa1156120ea5f0, checks_hash: aa359937c87ddcdfeb341226414ffc4dda398bc4b71b1cc044aac7d1fb24adf3}
      - {tool: refund, arguments: {amount: 1}, expect: deny, reason: budget_exceeded, hash: e1e60bb71014f7f2eeb1d968a5321f56960b65f53640b30b0a799dbed4d92754, checks_hash: aa359937c87ddcdfeb341226414ffc4dda398bc4b71b1cc044aac7d1fb24adf3}
checks: {
  aa359937c87ddcdfeb341226414ffc4dda398bc4b71b1cc044aac7d1fb24adf3: ["approvers manager", "ask_if large", "budget refunds"]}
