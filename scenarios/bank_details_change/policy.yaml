version: bank-details-change-1

agents:
  - id: payables-agent
    tools:
      - name: change_bank_details
        action: allow
        redact: [iban]

      - name: pay_vendor
        action: allow
        forbid_if:
          - id: cooling-off
            when: started.change_bank_details(vendor=args.vendor).within(hours(24))
            message: This vendor's bank details changed in the last 24 hours.
