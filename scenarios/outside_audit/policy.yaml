# A shop's support agent gives refunds. README.md follows an auditor through its log.
version: refunds-1
budgets:
  refunds: {limit: 1000, per: [user], window: 24h}
agents:
  - id: support
    tools:
      - name: refund
        action: allow
        ask_if:
          - {id: large, when: args.amount > 500}
        approvers: [manager]
        spend: {refunds: args.amount}
