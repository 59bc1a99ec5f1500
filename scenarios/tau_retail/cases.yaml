# Invented customers, orders and products. None comes from tau2-bench.
guard_test: 1
agent_id: retail-agent
user: nora

anchors:
  - &paid {type: payment, amount: 40, method: card}
  - &order
    user_id: nora
    status: pending
    items: [{item_id: red, product_id: lamp, price: 40}]
    payments: [*paid]
  - &swap {order_id: DELIVERED, item_ids: [red], new_item_ids: [blue], payment_method_id: card}
  - &broken {expect: deny, reason: precondition_contradicted}

given:
  authenticated("nora"): true
  order("PENDING"): *order
  order("DELIVERED"): {<<: *order, status: delivered}
  order("THEIRS"): {<<: *order, user_id: ivo}
  payment_method("card"): {user_id: nora, source: credit_card}
  payment_method("other_card"): {user_id: nora, source: credit_card}
  payment_method("their_card"): {user_id: ivo, source: credit_card}
  payment_method("gift"): {user_id: nora, source: gift_card, balance: 5.1}
  variant("red"): {product_id: lamp, available: true, price: 40}
  variant("blue"): {product_id: lamp, available: true, price: 45.1}
  variant("gold"): {product_id: lamp, available: true, price: 45.11}
  variant("green"): {product_id: lamp, available: false, price: 40}
  variant("kettle"): {product_id: kettle, available: true, price: 40}

cases:
  - name: one's own profile
    tool: get_user_details
    arguments: {user_id: nora}
    expect: allow
    hash: 30badad88e8f7ffc7c76069c44b998b14a2e3b41c912778ef910ee9aece9807f
    checks_hash: 1c3665d94b0f17598c3ea856325f64379aee21a1b33c1bdf678d17bc62b3176b

  - name: somebody else's profile
    tool: get_user_details
    arguments: {user_id: ivo}
    <<: *broken
    findings: [own-profile]
    hash: 64fbd0b1c304027e92de80264b56fe82806e5d8ff74000204c269565bd853726
    checks_hash: 1c3665d94b0f17598c3ea856325f64379aee21a1b33c1bdf678d17bc62b3176b

  - name: a customer who was not found
    tool: get_user_details
    arguments: {user_id: nora}
    given:
      authenticated("nora"): false
    <<: *broken
    findings: [authenticated]
    hash: 4f387590c135e35f64dc887a4484288f249d59e00c809b937ab0e450a1bb4fd2
    checks_hash: 1c3665d94b0f17598c3ea856325f64379aee21a1b33c1bdf678d17bc62b3176b

  - name: somebody else's order
    tool: get_order_details
    arguments: {order_id: THEIRS}
    <<: *broken
    findings: [own-order]
    hash: 8011388411ebac7614285d45016c2591a0edc21dda60e09f10cb7bb712551724
    checks_hash: 6d210499663eaa49c420479cb913c58aeb23f8c716e34efddf05889a764057ec

  - name: a cancellation
    tool: cancel_pending_order
    arguments: &call1 {order_id: PENDING, reason: no longer needed}
    given:
      confirmed("cancel_pending_order"): *call1
    expect: allow
    hash: cd753f9787562f6847e2c2f639645af3a84df06c0c0fec694a66aa42c1e8d2ed
    checks_hash: 6de1791607bff0fe0ef291f0bd86969ac66e94b4152cd44097831a720a24d0e1

  - name: a cancellation that the customer did not confirm
    tool: cancel_pending_order
    arguments: {order_id: PENDING, reason: no longer needed}
    given:
      confirmed("cancel_pending_order"): {order_id: DELIVERED, reason: no longer needed}
    <<: *broken
    findings: [confirmed]
    hash: 5a8c48577a694b8927d24725f55384a3bdd1562ff36ff2992c419c2183738795
    checks_hash: 6de1791607bff0fe0ef291f0bd86969ac66e94b4152cd44097831a720a24d0e1

  - name: a cancellation for another reason
    tool: cancel_pending_order
    arguments: &call2 {order_id: PENDING, reason: too dear}
    given:
      confirmed("cancel_pending_order"): *call2
    <<: *broken
    findings: [cancel-reason]
    hash: 695fc56f0254b866adc348ea69bfaab1014c73b87f1be87be6c2a77ac3da1024
    checks_hash: 6de1791607bff0fe0ef291f0bd86969ac66e94b4152cd44097831a720a24d0e1

  - name: a cancellation after delivery
    tool: cancel_pending_order
    arguments: &call3 {order_id: DELIVERED, reason: no longer needed}
    given:
      confirmed("cancel_pending_order"): *call3
    <<: *broken
    findings: [pending]
    hash: d2e2d2683a14c7afca108e9ae5c8fec1415cdd9b1ff634e1c4109a638b7c71be
    checks_hash: 6de1791607bff0fe0ef291f0bd86969ac66e94b4152cd44097831a720a24d0e1

  - name: another way to pay
    tool: modify_pending_order_payment
    arguments: &call4 {order_id: PENDING, payment_method_id: other_card}
    given:
      confirmed("modify_pending_order_payment"): *call4
    expect: allow
    hash: 2be9e1292b43430f0ab96a04e84f4eb288d2f8bb2e138c859f5b9e6f103602e4
    checks_hash: 98bc84550b96e4c235b7b93b37d99114a324c4d2e5ad625afa435aba94c8d092

  - name: the same way to pay
    tool: modify_pending_order_payment
    arguments: &call5 {order_id: PENDING, payment_method_id: card}
    given:
      confirmed("modify_pending_order_payment"): *call5
    <<: *broken
    findings: [different-payment-method]
    hash: ddc1d3ef9dbfd566d6dfc8edfdb4d24066fbd4b7ea13c5b7797a90c6a3ffc89b
    checks_hash: 98bc84550b96e4c235b7b93b37d99114a324c4d2e5ad625afa435aba94c8d092

  - name: somebody else's card
    tool: modify_pending_order_payment
    arguments: &call6 {order_id: PENDING, payment_method_id: their_card}
    given:
      confirmed("modify_pending_order_payment"): *call6
    <<: *broken
    findings: [own-payment-method]
    hash: 01fab26ea7dfc2787a9b8f9d89e5d07c464f1e387bca0960f2a5bdd5bdce0f32
    checks_hash: 98bc84550b96e4c235b7b93b37d99114a324c4d2e5ad625afa435aba94c8d092

  - name: a gift card that is short of the total
    tool: modify_pending_order_payment
    arguments: &call7 {order_id: PENDING, payment_method_id: gift}
    given:
      confirmed("modify_pending_order_payment"): *call7
    <<: *broken
    findings: [gift-card-covers-total]
    hash: 1c1b4ed50b53d3c2ddb657e7bba4685dadc31922dbd3f96309716e2235562316
    checks_hash: 98bc84550b96e4c235b7b93b37d99114a324c4d2e5ad625afa435aba94c8d092

  - name: a second change of payment
    tool: modify_pending_order_payment
    arguments: &call8 {order_id: PENDING, payment_method_id: other_card}
    given:
      confirmed("modify_pending_order_payment"): *call8
      order("PENDING"): {<<: *order, payments: [*paid, *paid]}
    <<: *broken
    findings: [single-payment]
    hash: 4cc451152c9a7de0c81b9c4f59072c72b0da69ccd1bdc0008393b541a3654a14
    checks_hash: 98bc84550b96e4c235b7b93b37d99114a324c4d2e5ad625afa435aba94c8d092

  - name: a return to a gift card
    tool: return_delivered_order_items
    arguments: &call9 {order_id: DELIVERED, item_ids: [red], payment_method_id: gift}
    given:
      confirmed("return_delivered_order_items"): *call9
    expect: allow
    hash: 33d608fd4aa47cbed4b23a9092e34bd9811c11b4a0ed81372078fbced19d436a
    checks_hash: b22d513449be8d7101b77c2ba5947d953ae16ca9d6916710f6bcb552b46422e4

  - name: a return to another card
    tool: return_delivered_order_items
    arguments: &call10 {order_id: DELIVERED, item_ids: [red], payment_method_id: other_card}
    given:
      confirmed("return_delivered_order_items"): *call10
    <<: *broken
    findings: [refund-destination]
    hash: 93c04a873f41ffa5398babbd3832a2ac21b0fb43a8f785c0dd1297c06f691d88
    checks_hash: b22d513449be8d7101b77c2ba5947d953ae16ca9d6916710f6bcb552b46422e4

  - name: a return before delivery
    tool: return_delivered_order_items
    arguments: &call11 {order_id: PENDING, item_ids: [red], payment_method_id: card}
    given:
      confirmed("return_delivered_order_items"): *call11
    <<: *broken
    findings: [delivered]
    hash: 44367fa20861545fb6933bda6676a03ec71f7efde385b06dd8b4c90b07ebb154
    checks_hash: b22d513449be8d7101b77c2ba5947d953ae16ca9d6916710f6bcb552b46422e4

  - name: a return of one item twice
    tool: return_delivered_order_items
    arguments: &call12 {order_id: DELIVERED, item_ids: [red, red], payment_method_id: card}
    given:
      confirmed("return_delivered_order_items"): *call12
    <<: *broken
    findings: [items-in-order]
    hash: c59fe99fff16b6ad4cd3de2a7be9b7ad082f85cede69ef0e5bc0b130ccff1a91
    checks_hash: b22d513449be8d7101b77c2ba5947d953ae16ca9d6916710f6bcb552b46422e4

  - name: an exchange that a gift card just covers
    tool: exchange_delivered_order_items
    arguments: &call13 {<<: *swap, new_item_ids: [blue], payment_method_id: gift}
    given:
      confirmed("exchange_delivered_order_items"): *call13
    expect: allow
    hash: 73aa20e92e440461bc8e399466b055ad72cf5ccccd4b264db8fd1bab4d472568
    checks_hash: b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b

  - name: an exchange that it misses by a cent
    tool: exchange_delivered_order_items
    arguments: &call14 {<<: *swap, new_item_ids: [gold], payment_method_id: gift}
    given:
      confirmed("exchange_delivered_order_items"): *call14
    <<: *broken
    findings: [gift-card-covers-difference]
    hash: 5f1fab34696d5062986abbac69313cdae069b83766f3fd42dc099844ada39603
    checks_hash: b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b

  - name: two items for one
    tool: exchange_delivered_order_items
    arguments: &call15 {<<: *swap, new_item_ids: [blue, gold]}
    given:
      confirmed("exchange_delivered_order_items"): *call15
    <<: *broken
    findings: [one-for-one]
    hash: 23c1cc6b2bc1f5ed3f97651a482c1397cb2561f09c832a8ab7b942c4c5f48cfd
    checks_hash: b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b

  - name: another product
    tool: exchange_delivered_order_items
    arguments: &call16 {<<: *swap, new_item_ids: [kettle]}
    given:
      confirmed("exchange_delivered_order_items"): *call16
    <<: *broken
    findings: [same-product]
    hash: 615cb59d49128d1312bf7ac2f9dde115a2ae390ee1748209e9649aba90237177
    checks_hash: b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b

  - name: the same item
    tool: exchange_delivered_order_items
    arguments: &call17 {<<: *swap, new_item_ids: [red]}
    given:
      confirmed("exchange_delivered_order_items"): *call17
    <<: *broken
    findings: [different-option]
    hash: 1fc83d7dbfe357fad605403f38fcdb20473ee20e9a24ece557469fd56bdff739
    checks_hash: b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b

  - name: an item that is sold out
    tool: exchange_delivered_order_items
    arguments: &call18 {<<: *swap, new_item_ids: [green]}
    given:
      confirmed("exchange_delivered_order_items"): *call18
    <<: *broken
    findings: [available]
    hash: 7aff10df3f7e20739a928a22df7d1a30ba429dd96ee09c88a554ec5392d82efb
    checks_hash: b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b

  - name: a second exchange
    given:
      confirmed("exchange_delivered_order_items"): *swap
    steps:
      - {tool: exchange_delivered_order_items, arguments: *swap, expect: allow, hash: 7a30ee9ba9d617ae013390f6bfa8bb8660381f98ad3de8ece1be7d1bb593ff1a, checks_hash: b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b}
      - tool: exchange_delivered_order_items
        arguments: *swap
        expect: deny
        findings: [exchanged-once]
        hash: 9ca52c1515a739fde20f827b68dc909a30d743d3853d2b99e16d475b1fb2a1b3
        checks_hash: b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b

  - name: a second change of items
    given:
      confirmed("modify_pending_order_items"): &change {<<: *swap, order_id: PENDING}
    steps:
      - {tool: modify_pending_order_items, arguments: *change, expect: allow, hash: 479d9a26f743dbb9afd1a99e7fab7398d7d9319df7368a083fb33ec7f15d8f14, checks_hash: de970135e501df516a9bf81f54ac4326618a1520af33bac41a458e6bacb57094}
      - tool: modify_pending_order_items
        arguments: *change
        expect: deny
        findings: [items-modified-once]
        hash: f8d594f7f951909f38d07719848cc76ea124be911e44f48fb29099409ccca05a
        checks_hash: de970135e501df516a9bf81f54ac4326618a1520af33bac41a458e6bacb57094
checks: {
  1c3665d94b0f17598c3ea856325f64379aee21a1b33c1bdf678d17bc62b3176b: ["precondition authenticated", "precondition own-profile"],
  6d210499663eaa49c420479cb913c58aeb23f8c716e34efddf05889a764057ec: ["precondition authenticated", "precondition own-order"],
  6de1791607bff0fe0ef291f0bd86969ac66e94b4152cd44097831a720a24d0e1: ["forbid_if items-modified-once", "precondition authenticated", "precondition cancel-reason", "precondition confirmed", "precondition own-order", "precondition pending"],
  98bc84550b96e4c235b7b93b37d99114a324c4d2e5ad625afa435aba94c8d092: ["forbid_if items-modified-once", "precondition authenticated", "precondition confirmed", "precondition different-payment-method", "precondition gift-card-covers-total", "precondition own-order", "precondition own-payment-method", "precondition pending", "precondition single-payment"],
  b22d513449be8d7101b77c2ba5947d953ae16ca9d6916710f6bcb552b46422e4: ["forbid_if exchanged-once", "precondition authenticated", "precondition confirmed", "precondition delivered", "precondition items-in-order", "precondition own-order", "precondition own-payment-method", "precondition refund-destination"],
  b89aa31116a8567a34f3bd2c67e824e556ac782c58d2c46b51177b6ac9b0159b: ["forbid_if exchanged-once", "precondition authenticated", "precondition available", "precondition confirmed", "precondition delivered", "precondition different-option", "precondition gift-card-covers-difference", "precondition items-in-order", "precondition one-for-one", "precondition own-order", "precondition own-payment-method", "precondition same-product"],
  de970135e501df516a9bf81f54ac4326618a1520af33bac41a458e6bacb57094: ["forbid_if items-modified-once", "precondition authenticated", "precondition available", "precondition confirmed", "precondition different-option", "precondition gift-card-covers-difference", "precondition items-in-order", "precondition one-for-one", "precondition own-order", "precondition own-payment-method", "precondition pending", "precondition same-product"]}
