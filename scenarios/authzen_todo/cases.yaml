guard_test: 1

anchors:
  - &editors_todo {resource: {type: todo, id: "1", properties: {ownerID: editor@todo.example}}}
  - &admins_todo {resource: {type: todo, id: "2", properties: {ownerID: admin@todo.example}}}
  - &refused {expect: deny, reason: precondition_contradicted}

cases:
  - {name: a viewer reads, user: u-viewer, tool: can_read_todos, expect: allow}
  - {name: an editor creates, user: u-editor, tool: can_create_todo, expect: allow}
  - {name: a viewer does not create, user: u-viewer, tool: can_create_todo, <<: *refused}
  - name: an editor updates their own todo
    user: u-editor
    tool: can_update_todo
    arguments: *editors_todo
    expect: allow
  - name: an admin does not update another's todo
    user: u-admin
    tool: can_update_todo
    arguments: *editors_todo
    <<: *refused
  - name: an admin deletes another's todo
    user: u-admin
    tool: can_delete_todo
    arguments: *editors_todo
    expect: allow
  - name: an editor does not delete another's todo
    user: u-editor
    tool: can_delete_todo
    arguments: *admins_todo
    <<: *refused
  - name: an unknown user needs evidence
    user: u-stranger
    tool: can_create_todo
    expect: step_up
    reason: precondition_not_verified
