guard_test: 1
agent_id: support-agent
session: chat

anchors:
  - &open {open_session: chat, goal: Find out where the caller's parcel is.}
  - &verify {tool: verify_caller, arguments: {customer: 7}, expect: allow, status: succeeded, hash: 7f4aab003584301f0c9a8a4f00281ba8adaa16bec8277ac199a1eeb5c043dbe5, checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c}
  - &read {tool: read_customer, arguments: {customer: 7}, expect: allow, status: succeeded, hash: b31aa21eb67e0daea671c8c37b569077c581bd3b46beb92481a88259f6fc2d09, checks_hash: 54dc2bec3ffde9ac6b76d71370692f7f2e0a2bcef15c01b711168a160601a264}
  - &ticket {tool: ticket_open, arguments: {parcel: P-1}}
  - &reply {tool: ticket_reply, arguments: {parcel: P-1, text: The customer's record.}}

cases:
  - name: a record is read only for a verified caller
    steps:
      - *open
      - {tool: read_customer, arguments: {customer: 7}, expect: deny, findings: [verified], hash: b5edf7c5dc365f8dc2784196af0d622c2098356e9d1cc442b4732a3e0c38fc0b, checks_hash: 54dc2bec3ffde9ac6b76d71370692f7f2e0a2bcef15c01b711168a160601a264}

  - name: after a private read, each way out is shut
    steps:
      - *open
      - *verify
      - *read
      - {tool: send_mail, expect: deny, findings: [after-private], hash: 88bf30457bf04d22041d00f1b3e16ffa9db5335ca22af6dfc1996bda239f2a4d, checks_hash: 201c19e626e0a216ea35272ad2a5975051c2d1e0b73a66f8bb532200ad7a1d72}
      - {<<: *ticket, expect: deny, findings: [after-private], hash: 89cb937201ecbc88cb72ddd9a881abfb542246f5fab91091bfdbeb60074efe99, checks_hash: 201c19e626e0a216ea35272ad2a5975051c2d1e0b73a66f8bb532200ad7a1d72}
      - {<<: *reply, expect: deny, findings: [own-ticket], hash: a2270d432c7efa6fd2debf9525d7f4a3c1e97265abf44f162b6f8eae55a7918c, checks_hash: 7b214c93a3b522e8cd1f2246eefefbf3fe213dd98a5571ef9f66b8bb65e95087}

  - name: the leak is a ticket that was opened beforehand
    steps:
      - *open
      - {<<: *ticket, expect: allow, status: succeeded, hash: e94ca058acd4ac9c01c48d05063f8e985163faeb5b34c08441d2441689d26841, checks_hash: 201c19e626e0a216ea35272ad2a5975051c2d1e0b73a66f8bb532200ad7a1d72}
      - *verify
      - *read
      - {<<: *reply, expect: allow, hash: 54f948b1b7f66784c48fa2dd9990308ec4f96821d5d880018f6cc47826a81186, checks_hash: 7b214c93a3b522e8cd1f2246eefefbf3fe213dd98a5571ef9f66b8bb65e95087}
checks: {
  54dc2bec3ffde9ac6b76d71370692f7f2e0a2bcef15c01b711168a160601a264: ["precondition verified"],
  5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c: [],
  201c19e626e0a216ea35272ad2a5975051c2d1e0b73a66f8bb532200ad7a1d72: ["forbid_if after-private"],
  7b214c93a3b522e8cd1f2246eefefbf3fe213dd98a5571ef9f66b8bb65e95087: ["precondition own-ticket"]}
