guard_test: 1

anchors:
  - &editors_todo {resource: {type: todo, id: "1", properties: {ownerID: editor@todo.example}}}
  - &admins_todo {resource: {type: todo, id: "2", properties: {ownerID: admin@todo.example}}}
  - &refused {expect: deny, reason: precondition_contradicted}

cases:
  - {name: a viewer reads, user: u-viewer, tool: can_read_todos, expect: allow, hash: 969d5d2331140684c70978b5f61cd5df7a2e4145bdeae739462e40f5599ad1ed, checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c}
  - {name: an editor creates, user: u-editor, tool: can_create_todo, expect: allow, hash: 99067e78d0c8d0b97a10cd711bcfea4820da5eb344979ca1b8a2ea2eca6f1af1, checks_hash: 5314fdb533c84498db1d6e37e9f6f74a79cd119367c2c2664d0f1996448b0fa8}
  - {name: a viewer does not create, user: u-viewer, tool: can_create_todo, <<: *refused, hash: 7e98dae6e0e6ffbcb6d2957c64b4a9c5b97b29c397847603585adc9c3aa49532, checks_hash: 5314fdb533c84498db1d6e37e9f6f74a79cd119367c2c2664d0f1996448b0fa8}
  - name: an editor updates their own todo
    user: u-editor
    tool: can_update_todo
    arguments: *editors_todo
    expect: allow
    hash: 6efd946b49f0e8fbbe60cfc706a8bf035a36b2052ae5013aadf2496af2ddebce
    checks_hash: 480fae2febe87891ceb4aa7f617f5a31b13a0138611d2cf7e356c3ffedc8fa41
  - name: an admin does not update another's todo
    user: u-admin
    tool: can_update_todo
    arguments: *editors_todo
    <<: *refused
    hash: 99eeb0a040c632a5836dcf2ea37a8e1c97514521ef3747cc090fd09145d182de
    checks_hash: 480fae2febe87891ceb4aa7f617f5a31b13a0138611d2cf7e356c3ffedc8fa41
  - name: an admin deletes another's todo
    user: u-admin
    tool: can_delete_todo
    arguments: *editors_todo
    expect: allow
    hash: 264f0a9e82c2694fd6974ed5be80bd6299cdfd98d96e53119971fda600de76dd
    checks_hash: ae1b47fe9b42a47cd72ed9ea17a49a946dbc6933f54d6539215e63d6618db271
  - name: an editor does not delete another's todo
    user: u-editor
    tool: can_delete_todo
    arguments: *admins_todo
    <<: *refused
    hash: 422f4c7a3be2cc5201328c6b461a485adaee8e8e528d2941193023f3b35fdad4
    checks_hash: ae1b47fe9b42a47cd72ed9ea17a49a946dbc6933f54d6539215e63d6618db271
  - name: an unknown user needs evidence
    user: u-stranger
    tool: can_create_todo
    expect: step_up
    reason: precondition_not_verified
    hash: 68a8d0775b1a0e9731188638bc7f8e4b5abcaec74415034e1751e61b3ef53226
    checks_hash: 5314fdb533c84498db1d6e37e9f6f74a79cd119367c2c2664d0f1996448b0fa8
checks: {
  5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c: [],
  5314fdb533c84498db1d6e37e9f6f74a79cd119367c2c2664d0f1996448b0fa8: ["precondition author"],
  480fae2febe87891ceb4aa7f617f5a31b13a0138611d2cf7e356c3ffedc8fa41: ["precondition may-update"],
  ae1b47fe9b42a47cd72ed9ea17a49a946dbc6933f54d6539215e63d6618db271: ["precondition may-delete"]}
