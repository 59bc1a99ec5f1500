# A policy for Claude Code and Codex. The agent may read and edit the project and run everyday
# commands. It may not touch secrets, or the gate that checks it. For the rest, it has to ask.
#
# This is no sandbox: a test command runs whatever code the agent has written, and a command is
# judged by its text. "What it can't stop" in Sealguard's docs/hooks.md has the whole list.
version: coding-agent-1
sessions: {idle_timeout: 90d, max_pending_approvals: 200}
# The hook supplies these.
claims: {working_folder_known: {}, working_folder: {}, link_targets: {}, names_policy_file: {}}

define:
  # `guard hook install` fills in `project` and the values whose anchors start with `own`.
  project: &project {folder: /home/ann/shop}
  own_names: &own_names [guard.db]
  own_code: &own_code [/opt/sealguard]

  # Patterns for a path, or for a command that holds one.
  secrets:
    # Any .env or .env.NAME, but for .env.example, .env.sample, .env.template and .env.dist.
    - '(?i)(^|\W)\.env(rc)?($|[^\w.]|\.([^estd]|e[^x]|s[^a]|t[^e]|te[^m]|d[^i]))'
    - '(?i)(^|\W)\.(ssh|aws|gnupg|kube|netrc|npmrc|pypirc|pgpass|git-credentials|credentials\.json)\b'
    - '(?i)\.(pem|p12|pfx)\b|\bid_(rsa|ecdsa|ed25519)\b|/proc/\S*environ'
    - '(?i)\.docker/config\.json|\.config/(gh|gcloud)\b|\.codex/auth\.json'
  gate_files:
    - '(?i)(^|\W)\.sealguard\b|(state|support)/sealguard\b|/etc/(claude-code|codex)\b'
    - '(?i)(^|\W)\.(claude|codex)(\.json|/*($|[^\w/.-])|/settings|/(\S*/)?(settings[\w.]*\.json|hooks\.json|config\.toml))'
  # Files that decide what git or the agent runs later, and paths that lead elsewhere.
  delicate:
    - '(?i)(^|/)\.(git|codex|agents|husky|mcp\.json)(/|$)'
    - '(?i)(^|/)\.claude/(agents|commands|hooks|plugins|skills)(/|$)'
    - '(?i)(^|/)\.(gitconfig|profile|bashrc|bash_profile|zshrc|zshenv|zprofile)$'
    # With a HEAD, any folder is a repository, whose settings git obeys.
    - '(?i)(^|/)HEAD$'
  untidy: ['(^|/)\.\.(/|$)|/\./|//|^~|[\\\x00-\x1f]']

  shell:
    # Commands that may take any words. Add your own here.
    reading: ls|pwd|cat|head|tail|wc|stat|du|diff|cmp|nl|cut|tr|echo|true|which|grep|rg|find|mkdir
    git: git (status|diff|log|show|blame|ls-files|rev-parse)
    python: (uv run |poetry run |\.venv/bin/)?(python3? -m )?(pytest|unittest|mypy|ruff (check|format))
    others: (npm|pnpm|yarn) (test|run (test|lint|build|typecheck))|cargo (test|check|build|clippy|fmt)|go (test|vet|build)
    # Commands that may take only what is spelt out.
    exact: sort( -[nruh]+)*|uniq( -c)?|git branch( -[arv]+| --show-current)*|make( (test|lint|check|build))+
    sed: sed -n ('\d+(,\d+)?p'|"\d+(,\d+)?p"|\d+(,\d+)?p)( [\w./][\w./-]*)*
    add: git add( -[Auv]| --all| --| [\w./][\w./-]*| '[\w./][\w./ -]*'| "[\w./][\w./ -]*")+
    cd: cd ([\w./][\w./-]*|"[\w./][\w./-]*")
    # A word in which the shell expands nothing, and which is quoted whole or not at all.
    word: >-
      [\w@%+=:,./^-][\w@%+=:,./^~-]*|(--[\w-]+=)?('[^'\n]*'|"([^"$`\\\n]|\\[^"$`\\\n])*")
    quiet: 2>&1|2?>/dev/null
    joins: '&&|\|\||[;|]'
    # Options that write a file, run a program, or read names from a file.
    risky:
      - >-
        [\s'"](--(ou|pre[\s='"]|hostname-bin|ext-diff|basetemp|config|files0|pathspec-from|script-shell)|--?(exec|toolexec|vettool|ok|delete|fprint|fls|files0))
      # The rest mean that only to one program.
      - >-
        \bgo ([^;|&'"]|'[^']*'|"[^"]*")* ['"]?--?(test\.)?(o|outputdir|\w+profile|trace|testlogfile|debug-\w+|overlay|modfile|pkgdir|compiler|(ld|gccgo)flags)[\s='"]
      - >-
        \bpytest( ([^;|&'"]|'[^']*'|"[^"]*")*)? ['"]?(@|-[qvxsl]*([co]|p *[^n ])|--(junit|log-file|debug|html|report-log|override-ini|pdbcls|tx|cov-config|cov-report[= ](html|xml|json|lcov|annotate):))
      - >-
        \b(mypy|ruff)( ([^;|&'"]|'[^']*'|"[^"]*")*)? ['"]?(@|-[a-z]?o|--(python-e|install-t|junit|cache-d|[\w-]+-report))
      - >-
        \b(npm|pnpm|yarn|cargo) ([^;|&'"]|'[^']*'|"[^"]*")* ['"]?(-Z|--?(scr|node-o|userc|globalc|logs-d|logfile|target-dir|artifact-dir))
    leaves: >-
      ^(-\w+|[\w-]*=)?["']?[/~]|(^|[/="']|^-\w+)\.\.($|[/"';|&])
  one_command: >-
    "((" + shell.reading + "|" + shell.git + "|" + shell.python + "|" + shell.others + ")"
    + "( +(" + shell.word + "))*|" + shell.exact + "|" + shell.sed + "|" + shell.add
    + "|" + shell.cd + ")( +(" + shell.quiet + "))*"
  is_everyday: >-
    matches(args.command, "^ *" + one_command + "( *(" + shell.joins + ") *" + one_command + ")*\\s*$")
    and not matches(args.command, shell.risky)
  stays_in_project: >-
    all(not matches(word, shell.leaves)
    or word in [project.folder, project.folder + ";", "'" + project.folder + "'", '"' + project.folder + '"']
    or (word.startswith([project.folder + "/", "'" + project.folder + "/", '"' + project.folder + "/"])
    and ".." not in word) for word in args.command.split())

  command: args.get("command", "")
  file: args.get("file_path", args.get("notebook_path", args.get("path", ".")))
  # The lines of a patch that name a file, and the paths in them.
  headers: >-
    [line.strip() for line in args.command.split("\n") if line.strip().startswith("***") and ": " in line]
  patched: >-
    [header.split(": ")[-1].strip() for header in headers]
  # In lower case, which is all the same to macOS.
  code_folders: >-
    [folder.lower() + "/" for folder in own_code]

agents:
  - id: "*"
    tools:
      # These touch no file. A sub-agent's calls are decided one by one.
      - name: "{Agent,Task,TaskCreate,TaskGet,TaskList,TaskUpdate,TaskOutput,TaskStop,TodoWrite}"
        action: allow
      - name: "{AskUserQuestion,EnterPlanMode,ExitPlanMode,Skill,ToolSearch,update_plan}"
        action: allow

      - name: "{Read,Grep,Glob,view_image,Write,Edit,MultiEdit,NotebookEdit}"
        action: allow
        forbid_if:
          - &secret
            id: secret
            when: matches(file, secrets) or matches(args.get("glob", ""), secrets)
            message: That may hold secrets.
          - &gate
            id: gate
            when: >-
              matches(file, gate_files) or any(name in file.lower() for name in own_names)
              or names_policy_file
            message: The gate's policy, store and settings are for the user alone.
        ask_if:
          - &outside
            id: outside-project
            when: >-
              matches(file, untidy) or (tool == "Glob" and matches(args.pattern, '^[/~]|\\.\\.'))
              or (file.startswith("/") and not (file + "/").startswith(project.folder + "/"))
            message: That may be outside the project.
      # The same files again, wherever a symbolic link leads.
      - name: "{Read,view_image,Write,Edit,MultiEdit,apply_patch}"
        constraints:
          path: &no_links
            resolve_symlinks: true
            deny: &off_limits
              - "**/.{env,envrc,ssh,aws,gnupg,kube,netrc,npmrc,pypirc,pgpass,git-credentials}"
              - "**/.env.{[!estd],e[!x],s[!a],t[!e],te[!m],d[!i]}*"
              - "**/{*.pem,*.p12,*.pfx,id_rsa,id_ecdsa,id_ed25519,.credentials.json}"
              - "**/{.docker/config.json,.config/gh,.config/gcloud}"
              - "**/{proc/*/environ,etc/claude-code,etc/codex}"
              - "**/.sealguard/**"
              - "**/.claude{.json,/settings*,/.credentials.json}"
              - "**/.codex/{hooks.json,config.toml,auth.json}"
              - &own_store "/home/ann/.local/state/sealguard/guard.db*"
              - &own_settings "**/home/ann/shop/.claude/settings.json"
      # A search need not name a path, so globs stand in for the constraint.
      - {name: "{Grep,Glob}", argument: path, deny: *off_limits}
      - name: NotebookEdit
        constraints:
          path: {<<: *no_links, argument: notebook_path}
      - name: "{Write,Edit,MultiEdit,NotebookEdit}"
        forbid_if:
          - &code
            id: gate-code
            when: file.lower().startswith(code_folders)
            message: The gate runs from that folder.
        ask_if:
          - &delicate
            id: delicate
            when: matches(file, delicate)
            message: That file decides what runs later.
          - id: relative-path
            when: not file.startswith("/")
            message: A relative path could be anywhere.

      # Codex edits files with patches.
      - name: apply_patch
        action: allow
        forbid_if:
          - {<<: *secret, when: "any(matches(line, secrets) for line in headers)"}
          - <<: *gate
            when: >-
              any(matches(line, gate_files) or any(name in line.lower() for name in own_names)
              for line in headers) or names_policy_file
          - <<: *code
            when: >-
              any((start + path).lower().startswith(code_folders)
              for path in patched for start in ["", project.folder + "/"])
              or (working_folder_known
              and any((working_folder + "/" + path).lower().startswith(code_folders) for path in patched))
        ask_if:
          - <<: *outside
            when: >-
              not headers or any(len(line.split(": ")) > 2 for line in headers)
              or any(matches(path, untidy) or path.startswith("./")
              or (path.startswith("/") and not path.startswith(project.folder + "/"))
              for path in patched)
          - {<<: *delicate, when: "any(matches(path, delicate) for path in patched)"}

      - name: "{Bash,bash}"
        action: allow
        ask_if:
          - id: unusual-command
            when: >-
              not is_everyday or args.get("dangerouslyDisableSandbox", false)
              or "sandbox_permissions" in args
            message: That is not one of the everyday commands.
          - {<<: *outside, when: 'not stays_in_project or "workdir" in args'}
      - name: "{Bash,bash,PowerShell,pwsh,Monitor}"
        forbid_if:
          - {<<: *secret, when: "matches(command, secrets)"}
          - <<: *gate
            when: >-
              matches(command, gate_files) or any(name in command.lower() for name in own_names)
              or names_policy_file or matches(command, '\\bguard\\W+(approvals|hook|config)\\b')

      # What is said of a path holds of where its links lead.
      - name: "{Read,Grep,Glob,view_image,Write,Edit,MultiEdit,NotebookEdit,apply_patch,Bash,bash}"
        forbid_if:
          - id: closed-link
            when: >-
              link_targets and any(matches(path, secrets) or matches(path, gate_files)
              or any(name in path.lower() for name in own_names) for path in link_targets)
            message: That is a link to secrets, or to the gate's own files.
        ask_if:
          - id: other-link
            when: >-
              link_targets and any(not path.startswith(project.folder + "/") or matches(path, delicate)
              or path.lower().startswith(code_folders) for path in link_targets)
            message: That is a link out of the project's own files.

      # Relative paths start in the working folder, which Codex's model may choose for each call.
      - name: "{Bash,bash,apply_patch}"
        forbid_if:
          - id: closed-folder
            when: >-
              working_folder_known
              and (matches(working_folder, secrets) or matches(working_folder, gate_files))
            message: That folder holds secrets or the gate's own files.
        ask_if:
          - id: other-folder
            when: >-
              working_folder_known
              and (not (working_folder + "/").startswith(project.folder + "/")
              or matches(working_folder, untidy) or matches(working_folder, delicate))
            message: That would run outside the project's own files.

# Any other tool, such as WebFetch or an MCP server's.
default:
  action: ask
  deny: *off_limits
