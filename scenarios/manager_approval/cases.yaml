guard_test: 1
agent_id: support-agent
user: ann

anchors:
  - &large {tool: refund, arguments: {order: A-17, amount: 500.01}}
  - &asks {expect: step_up, reason: approval_required, findings: [large]}
  - &manager {approver: max, roles: [manager]}

cases:
  - name: 500 needs nobody
    tool: refund
    arguments: {order: A-17, amount: 500}
    expect: allow
    hash: f11eb881d5ae2119288538fd83ec0fabfeabe32a975c96c4d2f4d8f9c378e88d
    checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2

  - name: more than 500 waits for a manager, whose approval is used once
    steps:
      - name: request
        <<: [*large, *asks]
        hash: 05226738c0f2a20ec69289a135680ea20e6bc3f8c609ccbb32307b004622d2a8
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2
      - approve: request
        <<: *manager
      - <<: *large
        expect: allow
        hash: 3d43162f72fb7c63a90037fff9851f27befbe8d5efaf905e907807327aaa18f0
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2
      - <<: [*large, *asks]
        hash: 05226738c0f2a20ec69289a135680ea20e6bc3f8c609ccbb32307b004622d2a8
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2

  - name: an approval covers no other amount
    steps:
      - name: request
        <<: [*large, *asks]
        hash: 05226738c0f2a20ec69289a135680ea20e6bc3f8c609ccbb32307b004622d2a8
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2
      - approve: request
        <<: *manager
      - tool: refund
        arguments: {order: A-17, amount: 5000}
        <<: *asks
        hash: 17d6c6ba5ca100cee17d1bb998110db6b3ebb1b740fcbbfb276bb95fe50dc22f
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2

  - name: neither a clerk nor the user can approve
    steps:
      - name: request
        <<: [*large, *asks]
        hash: 05226738c0f2a20ec69289a135680ea20e6bc3f8c609ccbb32307b004622d2a8
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2
      - approve: request
        approver: cy
        roles: [clerk]
        error: approver_refused
      - approve: request
        approver: ann
        roles: [manager]
        error: approver_refused
      - <<: [*large, *asks]
        hash: 05226738c0f2a20ec69289a135680ea20e6bc3f8c609ccbb32307b004622d2a8
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2

  - name: a rejection lets nothing through
    steps:
      - name: request
        <<: [*large, *asks]
        hash: 05226738c0f2a20ec69289a135680ea20e6bc3f8c609ccbb32307b004622d2a8
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2
      - approve: request
        <<: *manager
        granted: false
        note: Offer store credit.
        answer: {status: rejected}
      - <<: *large
        expect: deny
        reason: approval_rejected
        hash: e525bc9362db2cfe5c91cb5de2eee2ce3af50ccc7f84fd4d0e945ae671393167
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2

  - name: an approval expires
    steps:
      - name: request
        <<: [*large, *asks]
        hash: 05226738c0f2a20ec69289a135680ea20e6bc3f8c609ccbb32307b004622d2a8
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2
      - approve: request
        <<: *manager
      - advance: 1h
      - <<: [*large, *asks]
        hash: 05226738c0f2a20ec69289a135680ea20e6bc3f8c609ccbb32307b004622d2a8
        checks_hash: 5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2
checks: {
  5ebc4dd3bb6da238651595ad925dc81974b1497567f8576d137a5c13c1e62db2: ["approvers manager", "ask_if large"]}
