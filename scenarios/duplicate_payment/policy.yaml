version: duplicate-payment-1

agents:
  - id: payables-agent
    tools:
      - name: pay_invoice
        action: allow
        forbid_if:
          # `done` would miss a payment that is still running, or that timed out.
          - id: already-paid
            when: started.pay_invoice(vendor=args.vendor, invoice=args.invoice)
            message: This invoice has been paid, or its payment may have gone through.
