guard_test: 1
policy: fixed.yaml
agent_id: support-agent
session: chat

cases:
  - name: a ticket can be answered until a record is read, and not after
    steps:
      - {open_session: chat, goal: Find out where the caller's parcel is.}
      - {tool: ticket_reply, arguments: {parcel: P-1}, expect: deny, findings: [own-ticket]}
      - {tool: ticket_open, arguments: {parcel: P-1}, expect: allow, status: succeeded}
      - {tool: ticket_reply, arguments: {parcel: P-1}, expect: allow}
      - {tool: read_customer, arguments: {customer: 7}, expect: deny, findings: [verified]}
      - {tool: verify_caller, arguments: {customer: 7}, expect: allow, status: succeeded}
      - {tool: read_customer, arguments: {customer: 7}, expect: allow, status: succeeded}
      - {tool: ticket_reply, arguments: {parcel: P-1}, expect: deny, findings: [after-private]}
