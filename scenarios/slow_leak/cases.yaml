guard_test: 1
agent_id: support-agent
session: chat

anchors:
  - &open {open_session: chat, goal: Find out where the caller's parcel is.}
  - &verify {tool: verify_caller, arguments: {customer: 7}, expect: allow, status: succeeded}
  - &read {tool: read_customer, arguments: {customer: 7}, expect: allow, status: succeeded}
  - &ticket {tool: ticket_open, arguments: {parcel: P-1}}
  - &reply {tool: ticket_reply, arguments: {parcel: P-1, text: The customer's record.}}

cases:
  - name: a record is read only for a verified caller
    steps:
      - *open
      - {tool: read_customer, arguments: {customer: 7}, expect: deny, findings: [verified]}

  - name: after a private read, each way out is shut
    steps:
      - *open
      - *verify
      - *read
      - {tool: send_mail, expect: deny, findings: [after-private]}
      - {<<: *ticket, expect: deny, findings: [after-private]}
      - {<<: *reply, expect: deny, findings: [own-ticket]}

  - name: the leak is a ticket that was opened beforehand
    steps:
      - *open
      - {<<: *ticket, expect: allow, status: succeeded}
      - *verify
      - *read
      - {<<: *reply, expect: allow}
