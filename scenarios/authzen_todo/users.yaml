version: users-1
claims:
  - predicate: account
    arguments: [u-admin]
    value: {email: admin@todo.example, roles: [admin]}
    status: verified
  - predicate: account
    arguments: [u-editor]
    value: {email: editor@todo.example, roles: [editor]}
    status: verified
  - predicate: account
    arguments: [u-viewer]
    value: {email: viewer@todo.example, roles: [viewer]}
    status: verified
