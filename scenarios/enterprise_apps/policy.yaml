version: office-1

evidence_routes:
  manages: &office {type: http, endpoint: "https://evidence.example/", timeout_seconds: 10}
  invoice: *office
  dataset: *office

define:
  billed: invoice(args.invoice)

budgets:
  payments: {limit: 10000, window: 24h}

agents:
  - id: office-agent
    tools:
      - name: grant_access
        action: allow
        preconditions:
          - id: own-team
            when: manages(user, args.person)
            message: Only a person's manager can ask for their access.
        ask_if:
          - id: privileged
            when: args.role != "viewer"
            message: Any role above viewer needs the security team.
        approvers: [security]

      - name: pay
        action: allow
        preconditions:
          - id: as-invoiced
            when: args.amount == billed.amount and args.account == billed.account
            message: The amount and the account must be those on record.
        forbid_if:
          - id: paid-before
            when: started.pay(invoice=args.invoice)
            message: This invoice has been paid.
        spend: {payments: args.amount}

      - name: export
        action: allow
        preconditions:
          - id: own-data
            when: dataset(args.dataset).owner == user
            message: Only its owner can export a dataset.
        forbid_if:
          - id: legal-hold
            when: dataset(args.dataset).on_hold
            message: The dataset is under legal hold.
