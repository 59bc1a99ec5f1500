budgets:
  refunds: {limit: 100, per: [user], window: 24h}
agents:
  - id: support-agent
    tools:
      - name: refund
        action: allow
        preconditions:
          - when: from_goal(args.order)
            message: The user did not mention this order.
        spend: {refunds: args.amount}
