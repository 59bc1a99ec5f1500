mode: observe
evidence_routes:
  order:
    type: sql
    url: sqlite:///shop.db
    parameters: [id]
    query: SELECT customer, status, total FROM orders WHERE id = :id
agents:
  - id: support
    tools:
      - name: refund
        action: allow
        preconditions:
          - id: own-order
            when: order(args.order).customer == user
            message: Only the customer's own orders can be refunded.
        forbid_if:
          - id: refunded-before
            when: started.refund(order=args.order)
            message: An order is refunded once.
        confirm: user
        ask_if:
          - {id: large, when: order(args.order).total > 500, approvers: [manager]}
