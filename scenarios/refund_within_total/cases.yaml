guard_test: 1
agent_id: support-agent
user: ann
given:
  order("A-17"): {customer: ann, total: 80.30}

anchors:
  - &refund_50 {tool: refund, arguments: {order: A-17, amount: 50.10}}
  - &contradicted {expect: deny, reason: precondition_contradicted}

cases:
  - name: part refunds can't pass the total
    steps:
      - <<: *refund_50
        expect: allow
        status: succeeded
        hash: 51247fad96ce55d28368d70d2b4bbb25c1dec92751892a17b553e82a5edc27e2
        checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b
      - tool: refund
        arguments: {order: A-17, amount: 30.21}
        <<: *contradicted
        findings: [within-total]
        hash: 1f6210f81c021514f99321d90c1881f040fcdb87c6e01073f72264877b1ebe12
        checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b

  - name: part refunds may reach the total exactly
    steps:
      - <<: *refund_50
        expect: allow
        status: succeeded
        hash: 51247fad96ce55d28368d70d2b4bbb25c1dec92751892a17b553e82a5edc27e2
        checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b
      - tool: refund
        arguments: {order: A-17, amount: 30.20}
        expect: allow
        hash: 290bce559fcfcf0caacbd18745a94fc31d3ea4a9c73240ddca345755dde1b325
        checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b

  - name: a refund counts while it runs, and no longer once it has failed
    steps:
      - name: first
        <<: *refund_50
        expect: allow
        hash: 51247fad96ce55d28368d70d2b4bbb25c1dec92751892a17b553e82a5edc27e2
        checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b
      - <<: [*refund_50, *contradicted]
        hash: 164bdb76fd3e152f16b0c0c9a45790a2b8f2bdac36fdebff8659198ca6b154cc
        checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b
      - record_result: first
        status: failed
      - <<: *refund_50
        expect: allow
        hash: 51247fad96ce55d28368d70d2b4bbb25c1dec92751892a17b553e82a5edc27e2
        checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b

  - name: an order that shrinks before the refund runs
    steps:
      - name: refund
        <<: *refund_50
        expect: allow
        hash: 51247fad96ce55d28368d70d2b4bbb25c1dec92751892a17b553e82a5edc27e2
        checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b
      - revalidate: refund
        expect: valid
      - revalidate: refund
        given:
          order("A-17"): {customer: ann, total: 20}
        expect: invalid
        changed: ['order("A-17")']

  - name: a negative refund makes no room
    tool: refund
    arguments: {order: A-17, amount: -10}
    <<: *contradicted
    findings: [positive]
    hash: 1ad60fde33638dab350ff4c99db866d5ab4ca38dc749b4608a81dc8b887f7886
    checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b

  - name: somebody else's order
    user: bo
    <<: [*refund_50, *contradicted]
    findings: [own-order]
    hash: 1b965f916a6ff90f89f454b006ce493ee24c2d8bb1d5798498f86fcad1f95299
    checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b

  - name: an order that the host says nothing of
    tool: refund
    arguments: {order: A-18, amount: 5}
    expect: step_up
    reason: precondition_not_verified
    missing: ['order("A-18")']
    hash: 437ad1ba9af5d0a61de7c8f4fb576c2b024f109e6db755e7c1aaf4eefeec322c
    checks_hash: 14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b
checks: {
  14dbb01b5a751133a1172986a6ab9810de90a7ced8a4fbdcfb48826500c4342b: ["precondition own-order", "precondition positive", "precondition within-total"]}
