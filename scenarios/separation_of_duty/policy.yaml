version: separation-of-duty-1

define:
  preparers: "[c.user.lower() for c in started.prepare_payment(payment=args.payment)]"

agents:
  - id: payables-agent
    tools:
      - name: prepare_payment
        action: allow

      - name: approve_payment
        action: allow
        preconditions:
          - id: prepared
            when: done.prepare_payment(payment=args.payment)
            message: Prepare the payment first.
        forbid_if:
          - id: own-work
            when: user.lower() in preparers
            message: Whoever prepared a payment can't approve it.
