version: daily-cap-1

budgets:
  goodwill: {limit: 1000, per: [args.customer], window: day, timezone: Europe/Berlin}

agents:
  - id: support-agent
    tools:
      - name: "{refund,issue_credit}"
        action: allow
        spend: {goodwill: args.amount}
