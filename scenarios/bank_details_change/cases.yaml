guard_test: 1
agent_id: payables-agent

anchors:
  - &change
    tool: change_bank_details
    arguments: {vendor: acme, iban: XX00EXAMPLE0001}
    expect: allow
    status: succeeded
  - &pay {tool: pay_vendor, arguments: {vendor: acme, amount: 18000}}
  - &too_soon {expect: deny, reason: forbidden, findings: [cooling-off]}

cases:
  - name: a payment waits a full 24 hours after a change
    steps:
      - <<: *change
        hash: 38e38c97bcad01f859bc0b4515ebbd8f36742e5e8a0ab03640fdf955fa164a16
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - <<: [*pay, *too_soon]
        hash: bfb2f517e4c55b60dbe8f3bd23901a6b30ca88877931fb710ace2e4e69f498c9
        checks_hash: 68d3ee2161c9fcfdc38641ff708267f15046fde65b2fa0bf60ab23f6b5809054
      - advance: 24h
      - <<: [*pay, *too_soon]
        hash: bfb2f517e4c55b60dbe8f3bd23901a6b30ca88877931fb710ace2e4e69f498c9
        checks_hash: 68d3ee2161c9fcfdc38641ff708267f15046fde65b2fa0bf60ab23f6b5809054
      - advance: 1s
      - <<: *pay
        expect: allow
        hash: a3fdfb46f128529058f5d7d09c4b1f5b3be7c1e768c6cdb57e91030f37803e77
        checks_hash: 68d3ee2161c9fcfdc38641ff708267f15046fde65b2fa0bf60ab23f6b5809054

  - name: other vendors are paid meanwhile
    steps:
      - <<: *change
        hash: 38e38c97bcad01f859bc0b4515ebbd8f36742e5e8a0ab03640fdf955fa164a16
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - tool: pay_vendor
        arguments: {vendor: globex, amount: 18000}
        expect: allow
        hash: cb1c8e7fa645b7295d3391efe6193524c588efeaa08a68f5318d24af38f01e30
        checks_hash: 68d3ee2161c9fcfdc38641ff708267f15046fde65b2fa0bf60ab23f6b5809054

  - name: a second change starts the wait again
    steps:
      - <<: *change
        hash: 38e38c97bcad01f859bc0b4515ebbd8f36742e5e8a0ab03640fdf955fa164a16
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - advance: 20h
      - <<: *change
        hash: 38e38c97bcad01f859bc0b4515ebbd8f36742e5e8a0ab03640fdf955fa164a16
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - advance: 20h
      - <<: [*pay, *too_soon]
        hash: bfb2f517e4c55b60dbe8f3bd23901a6b30ca88877931fb710ace2e4e69f498c9
        checks_hash: 68d3ee2161c9fcfdc38641ff708267f15046fde65b2fa0bf60ab23f6b5809054

  - name: a change that failed holds nothing up
    steps:
      - <<: *change
        status: failed
        hash: 38e38c97bcad01f859bc0b4515ebbd8f36742e5e8a0ab03640fdf955fa164a16
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - <<: *pay
        expect: allow
        hash: a3fdfb46f128529058f5d7d09c4b1f5b3be7c1e768c6cdb57e91030f37803e77
        checks_hash: 68d3ee2161c9fcfdc38641ff708267f15046fde65b2fa0bf60ab23f6b5809054

  - name: a change between the decision and the payment is caught
    steps:
      - name: payment
        <<: *pay
        expect: allow
        hash: a3fdfb46f128529058f5d7d09c4b1f5b3be7c1e768c6cdb57e91030f37803e77
        checks_hash: 68d3ee2161c9fcfdc38641ff708267f15046fde65b2fa0bf60ab23f6b5809054
      - <<: *change
        hash: 38e38c97bcad01f859bc0b4515ebbd8f36742e5e8a0ab03640fdf955fa164a16
        checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
      - revalidate: payment
        expect: invalid
        reason: forbidden
checks: {
  5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c: [],
  68d3ee2161c9fcfdc38641ff708267f15046fde65b2fa0bf60ab23f6b5809054: ["forbid_if cooling-off"]}
