version: authzen-todo-1

claims:
  account: {case_sensitive: true}
world_state: {type: file, path: users.yaml}

define:
  roles: account(user).roles
  is_author: any(role in ["editor", "admin", "evil_genius"] for role in roles)
  is_owner: args.resource.properties.ownerID == account(user).email

agents:
  - id: default
    tools:
      - name: "{can_read_user,can_read_todos}"
        action: allow
      - name: can_create_todo
        action: allow
        preconditions:
          - {id: author, when: is_author}
      - name: can_update_todo
        action: allow
        preconditions:
          - id: may-update
            when: (is_author and is_owner) or "evil_genius" in roles
      - name: can_delete_todo
        action: allow
        preconditions:
          - id: may-delete
            when: (is_author and is_owner) or "admin" in roles
