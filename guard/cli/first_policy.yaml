# A Sealguard policy: which agent may call which tool, and on what evidence.
# A call that nothing here grants is denied. After each edit, run `guard validate` on this file.
#
# For completion in your editor, run `guard schema > policy.schema.json` and make the first line
# the comment "yaml-language-server: $schema=policy.schema.json".

version: first-draft  # Any label. Each decision reports it.

default: deny  # For a tool with no entry below: deny, or ask a person.

# The facts that your program sends with a call, never the agent. Only verified ones count:
#   {"predicate": "user_authenticated", "status": "verified"}
#   {"predicate": "order", "arguments": ["A-17"], "status": "verified",
#    "value": {"customer": "ann", "total": 80}}
claims:
  user_authenticated: {}  # Try {max_age: 15m, sources: [identity-service]}.
  account_locked: {}
  order: {}

# Names for values and conditions that you use more than once.
define:
  this_order: order(args.order)
  # The order's earlier refunds, so that many small ones can't pass a limit. History has to outlive
  # the process, so give the gate a store: --store sqlite:///guard.db
  refunded: sum(c.args.amount for c in started.refund(order=args.order))

agents:
  - id: "*"  # A glob for the request's agent_id. An agent that matches no id is denied.
    tools:
      # All the entries that match a call apply together: deny beats ask, and ask beats allow.

      # Globs suit file names. `*` stops at a slash, and `**` doesn't.
      - name: read_file
        argument: path
        allow: "docs/**"
        ask: "docs/private/**"
        deny: "**.pem"

      # Constraints parse the argument, so a second statement or a look-alike host can't hide.
      - name: run_sql
        action: allow
        constraints:
          sql: {verbs: [SELECT], tables: [orders, products], max_rows: 100}

      - name: bash
        action: allow
        constraints:
          shell: {commands: [pwd, git status]}

      - name: fetch
        action: allow
        constraints:
          # With `methods`, a call must state its own, as in {"method": "GET"}.
          http: {methods: [GET], schemes: [https], hosts: [docs.example.com]}

      # Conditions are Python expressions over args, user, agent, tool, now and the claims.
      # One that is false denies the call. One that lacks evidence steps up, and names what it needs.
      - name: refund
        action: allow
        preconditions:  # All must be true.
          - user_authenticated
          - this_order.customer == user
          - when: args.amount > 0 and refunded + args.amount <= this_order.total
            id: within-total
            message: A refund is more than nothing, and an order's refunds are at most its total.
        forbid_if:  # Any one denies the call.
          - account_locked(user)
        ask_if:  # Any one needs a person's approval.
          - refunded + args.amount > 500
        redact: [card_number]  # Kept out of hashes, proofs and records.
