guard_test: 1
agent_id: planner
user: ann
session: booker

anchors:
  - &parent
    issue_seal: parent
    goal: Book a hotel in Lisbon for up to 600.
    expires_in: 1h
    tools:
      - search
      - name: book_hotel
        preconditions: [{id: lisbon, when: args.city == "Lisbon"}]
    budgets: {travel: 600}
  # The child's seal claims far more than its parent has.
  - &child
    issue_seal: child
    parent: parent
    agent_id: booker
    expires_in: 7d
    tools: [book_hotel, book_flight]
    budgets: {travel: 5000}
  - &open {open_session: booker, seal: child}
  - &hotel {tool: book_hotel, arguments: {city: Lisbon, price: 400}}

cases:
  - name: a sub-agent works within its parent's scope
    steps:
      - *parent
      - *child
      - *open
      - <<: *hotel
        expect: allow
        hash: 7f258c3bf54fc99144e5097a1d04f0ac95cb375d297d342d6ce360047d0b746d
        checks_hash: 243601e6c6e2e45ffc2ed58c3681aa820843a29a4f79b699081f023fddb5cecf

  - name: it gains no tool and no city that its parent lacks
    steps:
      - *parent
      - *child
      - *open
      - tool: book_flight
        arguments: {to: Lisbon, price: 90}
        expect: deny
        reason: outside_seal
        hash: 8758100859730a76355ecf76c4b5746c00e2982813f0e014a007f8951335b3a3
        checks_hash: c2f033b15291f7367fdef65e59af40dafe9fcc9726b23de6ce384e8198f8c5d0
      - tool: book_hotel
        arguments: {city: Paris, price: 400}
        expect: deny
        reason: outside_seal
        findings: [lisbon]
        hash: b37cff208393dc041cc579fb4c790ad93026b31278289178b6aa1c160788b9ba
        checks_hash: 243601e6c6e2e45ffc2ed58c3681aa820843a29a4f79b699081f023fddb5cecf

  - name: it spends from what its parent has left
    steps:
      - *parent
      - *child
      - *open
      - open_session: planner
        seal: parent
      - <<: *hotel
        session: planner
        expect: allow
        hash: 669ca6e9e9ac76ac2c97bad3b2a7851f34131b0e372cce176722ac16f69fd5b3
        checks_hash: 243601e6c6e2e45ffc2ed58c3681aa820843a29a4f79b699081f023fddb5cecf
      - <<: *hotel
        expect: deny
        reason: budget_exceeded
        hash: bedc32156cd81e340b4702092b589d1342dc0bf9127a7cf4f00e1b65fb9208c4
        checks_hash: 243601e6c6e2e45ffc2ed58c3681aa820843a29a4f79b699081f023fddb5cecf
      - tool: book_hotel
        arguments: {city: Lisbon, price: 200}
        expect: allow
        hash: d2d687950632e82b076f89b5f7a4a169d3c658bb6c8c068dd9bd83bddc0ec4ac
        checks_hash: 243601e6c6e2e45ffc2ed58c3681aa820843a29a4f79b699081f023fddb5cecf

  - name: it ends when its parent expires
    steps:
      - *parent
      - *child
      - *open
      - advance: 1h
      - <<: *hotel
        expect: deny
        reason: seal_invalid
        hash: c880b57a4a556c603f40c2143d1a1c2e317a261d65e25df8cc0130ed5b0b289c
        checks_hash: c2f033b15291f7367fdef65e59af40dafe9fcc9726b23de6ce384e8198f8c5d0

  - name: it ends when its parent is revoked
    steps:
      - *parent
      - *child
      - *open
      - revoke_seal: parent
      - <<: *hotel
        expect: deny
        reason: seal_invalid
        hash: c880b57a4a556c603f40c2143d1a1c2e317a261d65e25df8cc0130ed5b0b289c
        checks_hash: c2f033b15291f7367fdef65e59af40dafe9fcc9726b23de6ce384e8198f8c5d0

  - name: it can't sign a seal of its own, or go without one
    steps:
      - issue_seal: child
        trusted: false
        agent_id: booker
        goal: Book anything.
      - <<: *open
        error: seal_invalid
      - open_session: booker
        agent_id: booker
      - <<: *hotel
        expect: deny
        reason: seal_invalid
        hash: c880b57a4a556c603f40c2143d1a1c2e317a261d65e25df8cc0130ed5b0b289c
        checks_hash: ed0ae2a4ee856bfefcad9d31268aea6026239613f6a9ed2dfe3ad84eb2658c1b

  - name: no seal lifts the policy's own budget
    steps:
      - issue_seal: child
        goal: Book the whole floor.
        budgets: {travel: 50000}
      - *open
      - tool: book_hotel
        arguments: {city: Lisbon, price: 10001}
        expect: deny
        reason: budget_exceeded
        hash: c21c0510cb36e86c7b03c3a72b229d74d512c391067fd92245e8bc29d25dffb9
        checks_hash: c2f033b15291f7367fdef65e59af40dafe9fcc9726b23de6ce384e8198f8c5d0
checks: {
  243601e6c6e2e45ffc2ed58c3681aa820843a29a4f79b699081f023fddb5cecf: ["budget travel", "seal required", "seal: budget travel", "seal: precondition lisbon"],
  c2f033b15291f7367fdef65e59af40dafe9fcc9726b23de6ce384e8198f8c5d0: ["budget travel", "seal required", "seal: budget travel"],
  ed0ae2a4ee856bfefcad9d31268aea6026239613f6a9ed2dfe3ad84eb2658c1b: ["budget travel", "seal required"]}
