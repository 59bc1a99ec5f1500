claims: {mfa: {}}
budgets:
  pot: {limit: 100, per: [args.pot]}
agents:
  - id: default
    tools:
      - {name: lookup, action: allow}
      - {name: pay, action: allow, spend: {pot: args.amount}}
      - {name: mail, action: allow, deny: ["*@evil.example"]}
      - {name: wire, action: ask, approvers: [manager]}
      - {name: cancel, action: allow, confirm: user}
      - {name: secure, action: allow, preconditions: [mfa(user)]}
      - {name: ship, action: allow, preconditions: ['session.done.lookup()[-1].result.paid']}
      - {name: big, action: allow, preconditions: [args.id == 9007199254740993]}
