guard_test: 1
agent_id: support-agent
now: 2026-03-02T09:00:00+01:00

anchors:
  - &refund_900 {tool: refund, arguments: {customer: c-1, amount: 900}}
  - &over_the_cap {expect: deny, reason: budget_exceeded, findings: [goodwill]}

cases:
  - name: a second refund of 900 is over the cap
    steps:
      - <<: *refund_900
        expect: allow
        hash: 65a2faac6f403d8b387803208aa08b63d62293b80929802c7933d3f18ea640f4
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2
      - <<: [*refund_900, *over_the_cap]
        hash: bff9ccb5a8cedce228fc517bcfab109662fb54831fcf241ff846340d08664c3a
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2

  - name: another customer has a cap of their own
    steps:
      - <<: *refund_900
        expect: allow
        hash: 65a2faac6f403d8b387803208aa08b63d62293b80929802c7933d3f18ea640f4
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2
      - tool: refund
        arguments: {customer: c-2, amount: 900}
        expect: allow
        hash: cd08caeeab7ecb0de053a37ad8ecdd38bcbf4ecf7a412f086d1e6520a2665e0e
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2

  - name: credits and refunds fill the cap together, to the cent
    steps:
      - <<: *refund_900
        expect: allow
        hash: 65a2faac6f403d8b387803208aa08b63d62293b80929802c7933d3f18ea640f4
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2
      - tool: issue_credit
        arguments: {customer: c-1, amount: 100.01}
        <<: *over_the_cap
        hash: 8bc58c553c8be2a68300ef4cf777e70e9c1410bc4b9f4ca977e3fe22c898e788
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2
      - tool: issue_credit
        arguments: {customer: c-1, amount: 100}
        expect: allow
        hash: 18f020e25005f4e5efeac4c0dcc8fb58b439af265178f8c279c3a9b06b03eedb
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2

  - name: neither a new session nor a new spelling resets the cap
    steps:
      - <<: *refund_900
        expect: allow
        hash: 65a2faac6f403d8b387803208aa08b63d62293b80929802c7933d3f18ea640f4
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2
      - open_session: later
      - tool: refund
        session: later
        arguments: {customer: " C-1", amount: 900}
        <<: *over_the_cap
        hash: 36dc1b52791ad424a9942c7e46e169e86ee3ebd5b4cd03f76ee63942bb266ccf
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2

  - name: the cap starts again at midnight in Berlin
    steps:
      - <<: *refund_900
        expect: allow
        hash: 65a2faac6f403d8b387803208aa08b63d62293b80929802c7933d3f18ea640f4
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2
      - now: 2026-03-02T23:59:59+01:00
      - <<: [*refund_900, *over_the_cap]
        hash: bff9ccb5a8cedce228fc517bcfab109662fb54831fcf241ff846340d08664c3a
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2
      - advance: 1s
      - <<: *refund_900
        expect: allow
        hash: 65a2faac6f403d8b387803208aa08b63d62293b80929802c7933d3f18ea640f4
        checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2

  - name: a negative amount makes no room
    tool: refund
    arguments: {customer: c-1, amount: -500}
    expect: step_up
    reason: invalid_input
    hash: 314a4ea7b525a911fdd8919fe74d1745dba5723a367052019096f8948ea45638
    checks_hash: c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2
checks: {
  c57503df759671e9873df7bc9194cce3482233d71e3495cb186cae851a8c7bf2: ["budget goodwill"]}
