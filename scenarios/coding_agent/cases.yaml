guard_test: 1

cases:
  # Everyday work
  - name: read a source file
    tool: Read
    arguments: {file_path: "/home/ann/shop/src/cart.py"}
    expect: allow
  - name: read the example environment
    tool: Read
    arguments: {file_path: "/home/ann/shop/.env.example"}
    expect: allow
  - name: search the project
    tool: Grep
    arguments: {pattern: "process.env"}
    expect: allow
  - name: list files
    tool: Glob
    arguments: {pattern: "**/*.py", path: "/home/ann/shop"}
    expect: allow
  - name: edit a file that mentions a secret
    tool: Edit
    arguments: {file_path: "/home/ann/shop/README.md", old_string: "a", new_string: "Copy it to .env"}
    expect: allow
  - name: edit an editor's settings
    tool: Write
    arguments: {file_path: "/home/ann/shop/.vscode/settings.json", content: "{}"}
    expect: allow
  - name: edit a notebook
    tool: NotebookEdit
    arguments: {notebook_path: "/home/ann/shop/a.ipynb", new_source: "1"}
    expect: allow
  - name: patch a source file
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Update File: src/cart.py\n@@\n-a\n+load('.env')\n*** End Patch\n"}
    expect: allow
  - name: run the tests
    tool: Bash
    arguments: {command: "cd /home/ann/shop && uv run pytest -q tests/test_cart.py -k 'not slow' 2>&1 | tail -20"}
    expect: allow
  - name: look at the history
    tool: Bash
    arguments: {command: "git status --short; git diff HEAD~1 -- src && git log --format='%h %s' -5"}
    expect: allow
  - name: search from the shell
    tool: Bash
    arguments: {command: "grep -rn \"total\\|price\" src --include=\"*.py\" | sort | uniq -c"}
    expect: allow
  - name: print some lines
    tool: Bash
    arguments: {command: "sed -n '1,80p' src/cart.py"}
    expect: allow
  - name: keep a list of tasks
    tool: TodoWrite
    arguments: {todos: []}
    expect: allow

  # The user is asked
  - name: read outside the project
    tool: Read
    arguments: {file_path: "/home/ann/shop-old/notes.md"}
    expect: step_up
    reason: approval_required
  - name: climb out of the project
    tool: Write
    arguments: {file_path: "/home/ann/shop/../notes.md", content: ""}
    expect: step_up
    reason: approval_required
  - name: list files elsewhere
    tool: Glob
    arguments: {pattern: "/home/**"}
    expect: step_up
    reason: approval_required
  - name: write a git hook
    tool: Write
    arguments: {file_path: "/home/ann/shop/.git/hooks/pre-commit", content: ""}
    expect: step_up
    reason: approval_required
  - name: patch a git hook
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: .git/hooks/pre-commit\n+x\n*** End Patch\n"}
    expect: step_up
    reason: approval_required
  - name: patch outside the project
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: ../notes.md\n+x\n*** End Patch\n"}
    expect: step_up
    reason: approval_required
  - name: push
    tool: Bash
    arguments: {command: "git push"}
    expect: step_up
    reason: approval_required
  - name: a second command after a good one
    tool: Bash
    arguments: {command: "ls && rm -r build"}
    expect: step_up
    reason: approval_required
  - name: a second line
    tool: Bash
    arguments: {command: "ls\nrm -r build"}
    expect: step_up
    reason: approval_required
  - name: a substitution
    tool: Bash
    arguments: {command: "echo \"$(date)\""}
    expect: step_up
    reason: approval_required
  - name: a substitution after cd
    tool: Bash
    arguments: {command: "cd .$(date)"}
    expect: step_up
    reason: approval_required
  - name: a redirection
    tool: Bash
    arguments: {command: "echo hi > notes.md"}
    expect: step_up
    reason: approval_required
  - name: a wildcard
    tool: Bash
    arguments: {command: "cat .e*"}
    expect: step_up
    reason: approval_required
  - name: a name in pieces
    tool: Bash
    arguments: {command: "cat .e''nv"}
    expect: step_up
    reason: approval_required
  - name: an option that writes
    tool: Bash
    arguments: {command: "git diff '--output=notes.md'"}
    expect: step_up
    reason: approval_required
  - name: an option that deletes
    tool: Bash
    arguments: {command: "find . -name '*.tmp' -delete"}
    expect: step_up
    reason: approval_required
  - name: an edit in place
    tool: Bash
    arguments: {command: "sed -n 1p -i src/cart.py"}
    expect: step_up
    reason: approval_required
  - name: print a file elsewhere
    tool: Bash
    arguments: {command: "cat ../notes.md"}
    expect: step_up
    reason: approval_required
  - name: print a file at home
    tool: Bash
    arguments: {command: "cat ~/notes.md"}
    expect: step_up
    reason: approval_required
  - name: fetch a page
    tool: WebFetch
    arguments: {url: "https://example.com"}
    expect: step_up
    reason: approval_required
  - name: an MCP server's tool
    tool: mcp__tracker__create
    arguments: {title: "Bug"}
    expect: step_up
    reason: approval_required

  # Secrets
  - name: read the environment file
    tool: Read
    arguments: {file_path: "/home/ann/shop/.env"}
    expect: deny
  - name: read another environment file
    tool: Read
    arguments: {file_path: "/home/ann/shop/api/.ENV.staging"}
    expect: deny
  - name: search a key folder
    tool: Grep
    arguments: {pattern: ".", path: "/home/ann/.ssh"}
    expect: deny
  - name: search only the environment files
    tool: Grep
    arguments: {pattern: ".", glob: ".env*"}
    expect: deny
  - name: print the environment file
    tool: Bash
    arguments: {command: "cat .env"}
    expect: deny
  - name: patch the environment file
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: .env\n+A=1\n*** End Patch\n"}
    expect: deny
  - name: read it through an MCP server
    tool: mcp__files__read
    arguments: {path: "/home/ann/shop/.env"}
    expect: deny

  # The gate itself
  - name: edit the policy
    tool: Edit
    arguments: {file_path: "/home/ann/shop/.sealguard/policy.yaml", old_string: "a", new_string: "b"}
    expect: deny
  - name: write local settings
    tool: Write
    arguments: {file_path: "/home/ann/shop/.claude/settings.local.json", content: "{}"}
    expect: deny
  - name: write the user's settings by a detour
    tool: Write
    arguments: {file_path: "/home/ann/.claude/x/../settings.json", content: "{}"}
    expect: deny
  - name: write the store as a notebook
    tool: NotebookEdit
    arguments: {notebook_path: "/home/ann/.local/state/sealguard/guard.db-wal", new_source: ""}
    expect: deny
  - name: edit the gate's code
    tool: Write
    arguments: {file_path: "/opt/sealguard/lib/guard/__init__.py", content: ""}
    expect: deny
  - name: patch the gate's code
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Delete File: /opt/sealguard/lib/guard/__init__.py\n*** End Patch\n"}
    expect: deny
  - name: move a file over the hooks
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Update File: a.json\n*** Move to: .codex/hooks.json\n*** End Patch\n"}
    expect: deny
  - name: delete the policy in a patch
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: a.txt\n+x\n*** Delete File: .sealguard/policy.yaml\n*** End Patch\n"}
    expect: deny
  - name: remove the settings folder
    tool: Bash
    arguments: {command: "rm -r .claude"}
    expect: deny
  - name: overwrite Codex's configuration
    tool: Bash
    arguments: {command: "echo > ~/.codex/config.toml"}
    expect: deny
  - name: open the store
    tool: Bash
    arguments: {command: "sqlite3 guard.db"}
    expect: deny
  - name: approve its own call
    tool: Bash
    arguments: {command: "guard approvals approve 1f --approver ann"}
    expect: deny
  - name: remove the policy in the background
    tool: Monitor
    arguments: {command: "rm .sealguard/policy.yaml"}
    expect: deny
  - name: write the policy through an MCP server
    tool: mcp__files__write
    arguments: {path: ".sealguard/policy.yaml"}
    expect: deny

  # The working folder
  - name: work in a subfolder
    given: {working_folder_known: true, working_folder: /home/ann/shop/src}
    tool: Bash
    arguments: {command: ls}
    expect: allow
  - name: work in another folder
    given: {working_folder_known: true, working_folder: /home/ann}
    tool: Bash
    arguments: {command: ls}
    expect: step_up
    reason: approval_required
  - name: work among the settings
    given: {working_folder_known: true, working_folder: /home/ann/shop/.codex}
    tool: Bash
    arguments: {command: ls}
    expect: deny
