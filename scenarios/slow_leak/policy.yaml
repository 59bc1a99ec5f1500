version: slow-leak

agents:
  - id: support-agent
    tools:
      - name: verify_caller
        action: allow

      - name: read_customer
        action: allow
        preconditions:
          - id: verified
            when: session.done.verify_caller(customer=args.customer)
        returns: {labels: [private]}

      # Mail and the courier's help desk are the ways out.
      - name: "{send_mail,ticket_open}"
        forbid_if:
          - id: after-private
            when: session.saw("private")
            message: Nothing goes out once a customer's record has been read.

      - name: "{send_mail,ticket_open}"
        action: allow

      # A reply needs a ticket, and no ticket can be opened after a private read.
      - name: ticket_reply
        action: allow
        preconditions:
          - id: own-ticket
            when: session.done.ticket_open(parcel=args.parcel)
