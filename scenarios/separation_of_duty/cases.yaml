guard_test: 1
agent_id: payables-agent

anchors:
  - &prepare {tool: prepare_payment, arguments: {payment: P-9}, expect: allow, status: succeeded}
  - &approve {tool: approve_payment, arguments: {payment: P-9}}
  - &own_work {expect: deny, reason: forbidden, findings: [own-work]}

cases:
  - name: the preparer may not approve, even in another session
    steps:
      - <<: *prepare
        user: ann
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - open_session: next-day
        user: Ann
      - <<: [*approve, *own_work]
        session: next-day
        hash: b5e5ac0d6f1d68e87019ac30d0196d860688058c9d1e86cb773c24af4c202760
        checks_hash: 8c71f77fddc2709aecabd6b647c978466440d6e7a6aae6d3a576093ce8ba4909

  - name: a colleague may approve
    steps:
      - <<: *prepare
        user: ann
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - <<: *approve
        user: bo
        expect: allow
        hash: 338cf4863911bf23d192685fddae6ecf3fd21035c3c70d7eb821133abf4494dc
        checks_hash: 8c71f77fddc2709aecabd6b647c978466440d6e7a6aae6d3a576093ce8ba4909

  - name: whoever reworks a payment has prepared it too
    steps:
      - <<: *prepare
        user: ann
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - <<: *prepare
        user: bo
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - <<: [*approve, *own_work]
        user: bo
        hash: b5e5ac0d6f1d68e87019ac30d0196d860688058c9d1e86cb773c24af4c202760
        checks_hash: 8c71f77fddc2709aecabd6b647c978466440d6e7a6aae6d3a576093ce8ba4909

  - name: nothing is approved before it is prepared
    <<: *approve
    user: bo
    expect: deny
    reason: precondition_contradicted
    findings: [prepared]
    hash: 3ea17bd80f78e71fab752fd223b80496701e0ef312adeacb5c62da9d5184557d
    checks_hash: 8c71f77fddc2709aecabd6b647c978466440d6e7a6aae6d3a576093ce8ba4909

  - name: a payment prepared by nobody in particular can't be approved
    steps:
      - <<: *prepare
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - <<: [*approve, *own_work]
        user: bo
        hash: b5e5ac0d6f1d68e87019ac30d0196d860688058c9d1e86cb773c24af4c202760
        checks_hash: 8c71f77fddc2709aecabd6b647c978466440d6e7a6aae6d3a576093ce8ba4909
checks: {
  5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c: [],
  8c71f77fddc2709aecabd6b647c978466440d6e7a6aae6d3a576093ce8ba4909: ["forbid_if own-work", "precondition prepared"]}
