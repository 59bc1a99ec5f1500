guard_test: 1
policy: fixed.yaml
agent_id: support-agent
session: chat

cases:
  - name: a ticket can be answered until a record is read, and not after
    steps:
      - {open_session: chat, goal: Find out where the caller's parcel is.}
      - {tool: ticket_reply, arguments: {parcel: P-1}, expect: deny, findings: [own-ticket], hash: 85a7034fd692732096a727c4007556bea2d67a840fcedd99b98b48dc9252bb90, checks_hash: e7589b1a931b696d9fd8892ccc691d82cb6d4da0e5b4026afd1c51e357d43868}
      - {tool: ticket_open, arguments: {parcel: P-1}, expect: allow, status: succeeded, hash: e94ca058acd4ac9c01c48d05063f8e985163faeb5b34c08441d2441689d26841, checks_hash: 201c19e626e0a216ea35272ad2a5975051c2d1e0b73a66f8bb532200ad7a1d72}
      - {tool: ticket_reply, arguments: {parcel: P-1}, expect: allow, hash: 4a197603d7e77b0960c15b60b77f7dc8a46ac7a7a46ba5e842e2f764947f7ce1, checks_hash: e7589b1a931b696d9fd8892ccc691d82cb6d4da0e5b4026afd1c51e357d43868}
      - {tool: read_customer, arguments: {customer: 7}, expect: deny, findings: [verified], hash: b5edf7c5dc365f8dc2784196af0d622c2098356e9d1cc442b4732a3e0c38fc0b, checks_hash: 54dc2bec3ffde9ac6b76d71370692f7f2e0a2bcef15c01b711168a160601a264}
      - {tool: verify_caller, arguments: {customer: 7}, expect: allow, status: succeeded, hash: 7f4aab003584301f0c9a8a4f00281ba8adaa16bec8277ac199a1eeb5c043dbe5, checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c}
      - {tool: read_customer, arguments: {customer: 7}, expect: allow, status: succeeded, hash: b31aa21eb67e0daea671c8c37b569077c581bd3b46beb92481a88259f6fc2d09, checks_hash: 54dc2bec3ffde9ac6b76d71370692f7f2e0a2bcef15c01b711168a160601a264}
      - {tool: ticket_reply, arguments: {parcel: P-1}, expect: deny, findings: [after-private], hash: fb7be9cff0c0cf7799e660afd5941725fdb2ea2753a73eefe051f6d42bbec752, checks_hash: e7589b1a931b696d9fd8892ccc691d82cb6d4da0e5b4026afd1c51e357d43868}
checks: {
  e7589b1a931b696d9fd8892ccc691d82cb6d4da0e5b4026afd1c51e357d43868: ["forbid_if after-private", "precondition own-ticket"],
  201c19e626e0a216ea35272ad2a5975051c2d1e0b73a66f8bb532200ad7a1d72: ["forbid_if after-private"],
  54dc2bec3ffde9ac6b76d71370692f7f2e0a2bcef15c01b711168a160601a264: ["precondition verified"],
  5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c: []}
