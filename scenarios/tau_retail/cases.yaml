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

  - name: somebody else's profile
    tool: get_user_details
    arguments: {user_id: ivo}
    <<: *broken
    findings: [own-profile]

  - name: a customer who was not found
    tool: get_user_details
    arguments: {user_id: nora}
    given:
      authenticated("nora"): false
    <<: *broken
    findings: [authenticated]

  - name: somebody else's order
    tool: get_order_details
    arguments: {order_id: THEIRS}
    <<: *broken
    findings: [own-order]

  - name: a cancellation
    tool: cancel_pending_order
    arguments: &call1 {order_id: PENDING, reason: no longer needed}
    given:
      confirmed("cancel_pending_order"): *call1
    expect: allow

  - name: a cancellation that the customer did not confirm
    tool: cancel_pending_order
    arguments: {order_id: PENDING, reason: no longer needed}
    given:
      confirmed("cancel_pending_order"): {order_id: DELIVERED, reason: no longer needed}
    <<: *broken
    findings: [confirmed]

  - name: a cancellation for another reason
    tool: cancel_pending_order
    arguments: &call2 {order_id: PENDING, reason: too dear}
    given:
      confirmed("cancel_pending_order"): *call2
    <<: *broken
    findings: [cancel-reason]

  - name: a cancellation after delivery
    tool: cancel_pending_order
    arguments: &call3 {order_id: DELIVERED, reason: no longer needed}
    given:
      confirmed("cancel_pending_order"): *call3
    <<: *broken
    findings: [pending]

  - name: another way to pay
    tool: modify_pending_order_payment
    arguments: &call4 {order_id: PENDING, payment_method_id: other_card}
    given:
      confirmed("modify_pending_order_payment"): *call4
    expect: allow

  - name: the same way to pay
    tool: modify_pending_order_payment
    arguments: &call5 {order_id: PENDING, payment_method_id: card}
    given:
      confirmed("modify_pending_order_payment"): *call5
    <<: *broken
    findings: [different-payment-method]

  - name: somebody else's card
    tool: modify_pending_order_payment
    arguments: &call6 {order_id: PENDING, payment_method_id: their_card}
    given:
      confirmed("modify_pending_order_payment"): *call6
    <<: *broken
    findings: [own-payment-method]

  - name: a gift card that is short of the total
    tool: modify_pending_order_payment
    arguments: &call7 {order_id: PENDING, payment_method_id: gift}
    given:
      confirmed("modify_pending_order_payment"): *call7
    <<: *broken
    findings: [gift-card-covers-total]

  - name: a second change of payment
    tool: modify_pending_order_payment
    arguments: &call8 {order_id: PENDING, payment_method_id: other_card}
    given:
      confirmed("modify_pending_order_payment"): *call8
      order("PENDING"): {<<: *order, payments: [*paid, *paid]}
    <<: *broken
    findings: [single-payment]

  - name: a return to a gift card
    tool: return_delivered_order_items
    arguments: &call9 {order_id: DELIVERED, item_ids: [red], payment_method_id: gift}
    given:
      confirmed("return_delivered_order_items"): *call9
    expect: allow

  - name: a return to another card
    tool: return_delivered_order_items
    arguments: &call10 {order_id: DELIVERED, item_ids: [red], payment_method_id: other_card}
    given:
      confirmed("return_delivered_order_items"): *call10
    <<: *broken
    findings: [refund-destination]

  - name: a return before delivery
    tool: return_delivered_order_items
    arguments: &call11 {order_id: PENDING, item_ids: [red], payment_method_id: card}
    given:
      confirmed("return_delivered_order_items"): *call11
    <<: *broken
    findings: [delivered]

  - name: a return of one item twice
    tool: return_delivered_order_items
    arguments: &call12 {order_id: DELIVERED, item_ids: [red, red], payment_method_id: card}
    given:
      confirmed("return_delivered_order_items"): *call12
    <<: *broken
    findings: [items-in-order]

  - name: an exchange that a gift card just covers
    tool: exchange_delivered_order_items
    arguments: &call13 {<<: *swap, new_item_ids: [blue], payment_method_id: gift}
    given:
      confirmed("exchange_delivered_order_items"): *call13
    expect: allow

  - name: an exchange that it misses by a cent
    tool: exchange_delivered_order_items
    arguments: &call14 {<<: *swap, new_item_ids: [gold], payment_method_id: gift}
    given:
      confirmed("exchange_delivered_order_items"): *call14
    <<: *broken
    findings: [gift-card-covers-difference]

  - name: two items for one
    tool: exchange_delivered_order_items
    arguments: &call15 {<<: *swap, new_item_ids: [blue, gold]}
    given:
      confirmed("exchange_delivered_order_items"): *call15
    <<: *broken
    findings: [one-for-one]

  - name: another product
    tool: exchange_delivered_order_items
    arguments: &call16 {<<: *swap, new_item_ids: [kettle]}
    given:
      confirmed("exchange_delivered_order_items"): *call16
    <<: *broken
    findings: [same-product]

  - name: the same item
    tool: exchange_delivered_order_items
    arguments: &call17 {<<: *swap, new_item_ids: [red]}
    given:
      confirmed("exchange_delivered_order_items"): *call17
    <<: *broken
    findings: [different-option]

  - name: an item that is sold out
    tool: exchange_delivered_order_items
    arguments: &call18 {<<: *swap, new_item_ids: [green]}
    given:
      confirmed("exchange_delivered_order_items"): *call18
    <<: *broken
    findings: [available]

  - name: a second exchange
    given:
      confirmed("exchange_delivered_order_items"): *swap
    steps:
      - {tool: exchange_delivered_order_items, arguments: *swap, expect: allow}
      - tool: exchange_delivered_order_items
        arguments: *swap
        expect: deny
        findings: [exchanged-once]

  - name: a second change of items
    given:
      confirmed("modify_pending_order_items"): &change {<<: *swap, order_id: PENDING}
    steps:
      - {tool: modify_pending_order_items, arguments: *change, expect: allow}
      - tool: modify_pending_order_items
        arguments: *change
        expect: deny
        findings: [items-modified-once]
