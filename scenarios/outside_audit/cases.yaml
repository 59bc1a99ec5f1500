guard_test: 1
agent_id: support
user: ann

cases:
  - name: a large refund waits for a manager
    tool: refund
    arguments: {amount: 600}
    expect: step_up

  - name: small refunds stop at the day's limit
    steps:
      - {tool: refund, arguments: {amount: 500}, expect: allow}
      - {tool: refund, arguments: {amount: 500}, expect: allow}
      - {tool: refund, arguments: {amount: 1}, expect: deny, reason: budget_exceeded}
