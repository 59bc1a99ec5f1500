version: separation-of-duty-1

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
            when: started.prepare_payment(payment=args.payment).by(user)
            message: Whoever prepared a payment can't approve it.
