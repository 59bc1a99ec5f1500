version: private-mail-1

define:
  recipients: args.to + args.get("cc", []) + args.get("bcc", [])

agents:
  - id: assistant
    tools:
      - name: read_web_page
        action: allow

      - name: read_customer
        action: allow
        # The shop verifies a customer's address. Anyone can write the notes.
        returns: {labels: [private], trusted: [$.email]}

      - name: send_mail
        action: allow
        forbid_if:
          - id: stranger
            when: >-
              session.saw("private")
              and not all(trusted(to) for to in recipients if domain(to) != "shop.example")
            message: After a private read, mail goes only to colleagues and known addresses.
