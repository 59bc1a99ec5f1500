version: sub-agent-1

# Put the line that `guard seal keygen` prints here. `guard test` signs with a key of its own.
seal_keys: []

budgets:
  travel: {limit: 10000, per: [user], window: month}

agents:
  - id: "{planner,booker}"
    require_seal: true
    tools:
      - name: search
        action: allow
      - name: "{book_hotel,book_flight}"
        action: allow
        spend: {travel: args.price}
