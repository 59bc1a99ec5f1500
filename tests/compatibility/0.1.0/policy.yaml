version: kept
seal_keys: [ed25519:oIsf4UHRrZ8ZXaqu65jtXyY5_QrtSwKYK5FNkHGtAkI]
budgets:
  refunds: {limit: 100, per: [user], window: 24h}
rules:
  - {premises: ["manages(A, B)"], conclusion: "above(A, B)"}
agents:
  - id: support
    tools:
      - name: lookup
        action: allow
        returns: {labels: [private], trusted: [$.email]}
      - name: mail
        action: allow
        forbid_if: [session.saw("private") and not trusted(args.to)]
      - name: refund
        action: allow
        forbid_if: [started.refund(order=args.order)]
        ask_if: [args.amount > 50]
        approvers: [manager]
        spend: {refunds: args.amount}
        redact: [card]
      - name: review
        action: allow
        preconditions: ["above(user, args.employee)"]
        constraints:
          sql: {verbs: [SELECT], tables: [staff]}
