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
      - open_session: next-day
        user: Ann
      - <<: [*approve, *own_work]
        session: next-day
        hash: b5e5ac0d6f1d68e87019ac30d0196d860688058c9d1e86cb773c24af4c202760

  - name: a colleague may approve
    steps:
      - <<: *prepare
        user: ann
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
      - <<: *approve
        user: bo
        expect: allow
        hash: 338cf4863911bf23d192685fddae6ecf3fd21035c3c70d7eb821133abf4494dc

  - name: whoever reworks a payment has prepared it too
    steps:
      - <<: *prepare
        user: ann
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
      - <<: *prepare
        user: bo
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
      - <<: [*approve, *own_work]
        user: bo
        hash: b5e5ac0d6f1d68e87019ac30d0196d860688058c9d1e86cb773c24af4c202760

  - name: nothing is approved before it is prepared
    <<: *approve
    user: bo
    expect: deny
    reason: precondition_contradicted
    findings: [prepared]
    hash: 3ea17bd80f78e71fab752fd223b80496701e0ef312adeacb5c62da9d5184557d

  - name: a payment prepared by nobody in particular can't be approved
    steps:
      - <<: *prepare
        hash: 8496769367678b7c833bc03d314620a58a4ee71b84da62b3108313252b012567
      - <<: *approve
        user: bo
        expect: step_up
        reason: invalid_input
        hash: 000df8eea335a4fc2e0946a7fd75b22c95f6569c72d5a25f145c5069e7795631
