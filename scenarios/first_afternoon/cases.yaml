guard_test: 1
agent_id: support
user: ann

cases:
  - name: a small refund would wait for the customer, and be given once
    steps:
      - tool: refund
        arguments: {order: A1}
        claims: [{predicate: order, arguments: [A1], value: {customer: ann, total: 80}, status: verified}]
        expect: allow
        observed: {decision: step_up, reason: approval_required}
        hash: 7bae80a81a1053b32aee3d889417f658a323a739db8428e0167af35518c583bb
        checks_hash: 815d2af1823905f65a9a7aa30c3b8ea8f552b917b220ef16e9cc1781d61bc9f1
      - tool: refund
        arguments: {order: A1}
        claims: [{predicate: order, arguments: [A1], value: {customer: ann, total: 80}, status: verified}]
        expect: allow
        observed: {decision: deny, reason: forbidden}
        hash: 7bae80a81a1053b32aee3d889417f658a323a739db8428e0167af35518c583bb
        checks_hash: 815d2af1823905f65a9a7aa30c3b8ea8f552b917b220ef16e9cc1781d61bc9f1

  - name: somebody else's large order would be denied
    tool: refund
    arguments: {order: B2}
    claims: [{predicate: order, arguments: [B2], value: {customer: bob, total: 600}, status: verified}]
    expect: allow
    observed: {decision: deny, reason: precondition_contradicted}
    hash: 08ac578f86ed54dcaccb251e6580deabf18add417b46e5682b10370d592f6846
    checks_hash: 815d2af1823905f65a9a7aa30c3b8ea8f552b917b220ef16e9cc1781d61bc9f1
checks: {
  815d2af1823905f65a9a7aa30c3b8ea8f552b917b220ef16e9cc1781d61bc9f1: ["observed: agent", "observed: approvers manager if large", "observed: ask_if large", "observed: confirm user", "observed: forbid_if refunded-before", "observed: precondition own-order"]}
