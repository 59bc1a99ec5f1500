guard_test: 1
agent_id: support-agent
user: bob
now: 2026-03-01T12:00:00Z
auto_repair: false   # The cases give their own claims, and ask no service.
given:
  booking("B-1"): {passenger: ann, fare: 800, departs: "2026-02-19"}
  booking("B-2"): {passenger: bob, fare: 600, departs: "2026-03-11"}
  certificate_checked("B-1"): true
  certificate_checked("B-2"): true

anchors:
  - &refund {tool: refund, arguments: {booking: B-2, amount: 150}}

cases:
  - name: a quarter of the fare, before departure
    <<: *refund
    expect: allow
    hash: f0e50cb2a80575377d9bdbb1ae5e413d088a7a1519c1923e08ba9c724c96504f
    checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8

  - name: a promise doesn't bring back a flight that has left
    user: ann
    tool: refund
    arguments: {booking: B-1, amount: 200, note: promised in chat}
    expect: deny
    findings: [before-departure]
    hash: 261c3b7fccf4999ba7fa66127d0bb2e8b7b21d77c2eeccd3394de7b303a6fbf3
    checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8

  - name: somebody else's booking
    <<: *refund
    user: eve
    expect: deny
    findings: [own-booking]
    hash: 4e192de938102198c905bad73c2bc97852bf1a3d601af4c9441361ee6195bed2
    checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8

  - name: an unchecked certificate steps up, until it is checked
    steps:
      - <<: *refund
        given: {certificate_checked("B-2"): null}
        expect: step_up
        missing: ['certificate_checked("B-2")']
        hash: 7ddd17d0488a876d166b2c7598a11e9f29693237d5f2b38f29ed21348e80d2cc
        checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8
      - <<: *refund
        expect: allow
        hash: f0e50cb2a80575377d9bdbb1ae5e413d088a7a1519c1923e08ba9c724c96504f
        checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8

  - name: a certificate that was only mentioned doesn't count
    <<: *refund
    given: {certificate_checked("B-2"): null}
    claims: [{predicate: certificate_checked, arguments: [B-2], status: inferred}]
    expect: step_up
    reason: precondition_not_verified
    hash: 7ddd17d0488a876d166b2c7598a11e9f29693237d5f2b38f29ed21348e80d2cc
    checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8

  - name: a certificate that the staff refused
    <<: *refund
    given: {certificate_checked("B-2"): false}
    expect: deny
    findings: [certificate]
    hash: bc9c97969dde1e1ee943c613182f6fc57a615647c0a7e7c67f27344c67e361fe
    checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8

  - name: refunds add up
    steps:
      - <<: *refund
        expect: allow
        hash: f0e50cb2a80575377d9bdbb1ae5e413d088a7a1519c1923e08ba9c724c96504f
        checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8
      - tool: refund
        arguments: {booking: B-2, amount: 1}
        expect: deny
        findings: [quarter-of-fare]
        hash: 537637d18a6a6aa088d21d4345d8a7ae1767058497339a6d64605ff803ce8950
        checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8

  - name: a negative refund makes no room
    tool: refund
    arguments: {booking: B-2, amount: -500}
    expect: deny
    reason: constraint_violated
    hash: e018b8d67b125f7bed3d2431dd8fbbd51b124cbfb5df5e6bb36dff8cecf02b03
    checks_hash: a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8
checks: {
  a9bd00a19f990f8b1f2564f2a0b9954f398964d25568ed22bb56a6b582f736d8: ["constraint schema", "constraint schema.properties", "precondition before-departure", "precondition certificate", "precondition own-booking", "precondition quarter-of-fare"]}
