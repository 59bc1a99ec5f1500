version: refund-within-total-1

claims:
  order: {sources: [orders-db]}    # order(id): customer, total

define:
  # `started` counts a refund from the moment it is allowed, unless it is known to have failed.
  refunded: sum(c.args.amount for c in started.refund(order=args.order))

agents:
  - id: support-agent
    tools:
      - name: refund
        action: allow
        preconditions:
          - id: own-order
            when: order(args.order).customer == user
          - id: positive
            when: args.amount > 0
          - id: within-total
            when: refunded + args.amount <= order(args.order).total
            message: Refunds would pass the order's total.
