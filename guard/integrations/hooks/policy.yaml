# A policy for Claude Code and Codex. The agent may read and edit the project and run everyday
# commands. It may not open secrets, or touch the gate that checks it. For the rest, it has to ask.
#
# This is no sandbox: a test command runs whatever code the agent has written. Sealguard's
# docs/hook-policy.md explains each rule, and lists what it can't stop.
version: coding-agent-2
sessions: {idle_timeout: 90d, max_pending_approvals: 200}
# The hook supplies these.
claims:
  {working_folder_known: {}, working_folder: {}, shell_name: {}, on_disk: {}, names_policy_file: {}}

define:
  # `guard hook install` fills in the values that have these anchors.
  project: &project {folder: /home/ann/shop}
  home: &home {folder: /home/ann}
  own_names: &own_names [guard.db]
  own_code: &own_code [/opt/sealguard]

  # Further commands to allow, as globs of their words, such as "docker compose ps*".
  also_allowed: []
  # A command is an everyday one if it has no other effects than these.
  everyday: [read, edit, move, check, record, switch, fetch, wildcard, set]
  everyday_scripts:
    - '/\.?venv/(bin|scripts)/activate$'
    - '/(run[-_]?)?((all|unit|e2e)[-_])?(tests?|lint|(type-?)?check|format|fmt|build)(\.(sh|py|[cm]?[jt]s))?$'
    - '/tests?/(.*/)?test_\w+\.py$|\.(test|spec)\.[cm]?[jt]s$'
  # Patterns for NAME=value.
  everyday_variables:
    - '^(CI|DEBUG|TZ|LANG|LC_\w+|TERM|COLUMNS|(NO|FORCE)_COLOR|(NODE|APP|RAILS)_ENV|LOG_LEVEL)='
    - '^PYTHON(PATH|UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)=|^DJANGO_SETTINGS_MODULE='
    - '^(CGO_ENABLED|GOOS|GOARCH|RUST_(LOG|BACKTRACE))='
    - '^NODE_OPTIONS=( ?--(max[-_]old[-_]space[-_]size=\d+|experimental-vm-modules|no-warnings))+$'

  # Patterns for full paths.
  secrets:
    - '(?i)(\.env|/\.envrc|/\.dev\.vars|/\.flaskenv)([.~_-][^/]*)?$|/\.envs/'
    - '(?i)\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate)(\.(json|bak|backup))?$'
    - '(?i)/\.(ssh|aws|azure|gnupg|kube|secrets|password-store|config/(gh|gcloud))(/|$)'
    - '(?i)/[._](netrc|npmrc|pypirc|pgpass|my\.cnf|git-credentials|htpasswd|vault-token|s3cfg)$'
    - '(?i)/\.?(secrets?|credentials?|client_secret[^/]*|service[-_]?account[^/]*key)\.(json|ya?ml|toml|ini|txt)$'
    - '(?i)/(id_(rsa|dsa|ecdsa|ed25519)\w*|kubeconfig|service[-_]account\.json|secrets/[^/.]+(\.txt)?)$'
    - '(?i)/(\.(token|secret|boto|dockercfg|terraformrc)|token\.json|[^/]*adminsdk[^/]*\.json)$'
    - '(?i)/(\.docker/config\.json|\.codex/auth\.json|\.(cargo|gem)/credentials|proc/.*/environ|etc/shadow)$'
    # A wildcard that is aimed at one. The hook also looks at what any wildcard matches.
    - '(?i)(/\.|/id_|\.(en?|env|ke?|key|pem?))[*?\[][^/]*$'
  templates:
    - '(?i)[._-](example|sample|template|dist|tpl)(\.\w+)?$|/(example|sample|template)\.env$'
    - '(?i)[^/]\.env[.\w-]*\.([cm]?[jt]sx?|py|md)$'
  gate_files:
    - '(?i)/\.sealguard(/|$)|/(state|support|appdata/local)/sealguard(/|$)'
  settings_files:
    - '(?i)/\.(claude|codex)(\.json|/settings[^/]*|/hooks\.json|/config\.toml)?$|/etc/(claude-code|codex)(/|$)'
  # Files that decide what git, the shell or the agent runs later.
  delicate:
    - '(?i)/\.(git|claude|codex|agents|husky|mcp\.json)(/|$)|/(\.?venv|node_modules/\.bin)(/|$)'
    - '(?i)/\.(gitconfig|profile|bashrc|bash_profile|zshrc|zshenv|zprofile)$'
    # With a HEAD, any folder is a repository, whose settings git obeys.
    - '(?i)/HEAD$'
    # A wildcard would make an option of it.
    - '/-[^/]+$'
  # The agent's plans, memory and scratch files.
  notes: ['^/\.claude/(plans|todos|projects/[^/]+/(memory|[^/]+/tool-results))(/|$)']
  scratch: ['^((/private)?/tmp/claude(-\d+)?|[a-z]:/users/[^/]+/appdata/local/temp/claude)/']

  root: full_path(project.folder)
  users_home: full_path(home.folder)
  folder: working_folder if working_folder_known else project.folder
  full(path): full_path(path, folder, home.folder)
  inside(path, top): (path + "/").startswith(top + "/")
  is_secret(path): matches(path, secrets) and not matches(path, templates)
  is_gates(path): matches(path, gate_files) or any(name in path.lower() for name in own_names)
  is_agents(path): >-
    matches(path, scratch)
    or (inside(path, users_home + "/.claude") and matches(path.split(users_home)[1], notes))
  is_delicate(path): matches("/" + path.split("/.claude/worktrees/")[-1], delicate) and not is_agents(path)

  # What the call touches: by its command, by its arguments, and by the links and wildcards in them.
  shell: commands(args.command, folder, home.folder) if tool in shells else []
  shells: [Bash, bash, PowerShell, pwsh, Monitor]
  editors: [Write, Edit, MultiEdit, NotebookEdit]
  file: full(args.get("file_path", args.get("notebook_path", args.get("path", "."))))
  headers: >-
    [line for line in args.command.split("\n") if exact(line.strip()).startswith("***") and ": " in exact(line)]
  patched: '[full(capture(exact(line), ": (.*)").strip()) for line in headers]'
  folders: "[path for c in shell for path in c.folders]"
  writes: >-
    ([file] if tool in editors else patched if tool == "apply_patch" else [])
    + [path for c in shell for path in c.writes] + (on_disk.writes if on_disk else [])
  reads: >-
    ([file] if tool in ["Read", "view_image", "Grep"] else [])
    + ([full_path(args.get("glob", "."), file)] if tool == "Grep" else [])
    + [path for c in shell for path in c.reads + c.runs] + (on_disk.reads if on_disk else [])
  lists: >-
    ([file, full_path(args.pattern, file, home.folder)] if tool == "Glob" else [])
    + [path for c in shell for path in c.lists] + (on_disk.lists if on_disk else [])

  is_everyday(c): >-
    all(effect in everyday
    or (effect == "script" and all(matches(path, everyday_scripts) for path in c.runs)
    and not matches(c.text, r"(?i) -*(deploy|publish|upload|push|install)\b"))
    or (effect == "powershell" and shell_name == "bash") for effect in c.effects)

agents:
  - id: "*"
    tools:
      # These touch no file. A sub-agent's calls are decided one by one.
      - name: "{Agent,Task,TaskCreate,TaskGet,TaskList,TaskUpdate,TaskOutput,TaskStop,TodoWrite}"
        action: allow
      - name: "{AskUserQuestion,EnterPlanMode,ExitPlanMode,Skill,ToolSearch,BashOutput,KillShell}"
        action: allow
      - name: "{update_plan,request_user_input,send_input,send_message,followup_task,list_agents}"
        action: allow
      - name: "{spawn,wait,resume,interrupt,close}_agent"
        action: allow

      - name: "{Read,Grep,Glob,view_image,Write,Edit,MultiEdit,NotebookEdit,apply_patch,Bash,bash,PowerShell,pwsh,Monitor}"
        action: allow
        approval_may_vary: [description, timeout]
        forbid_if:
          - id: secret
            when: any(is_secret(path) for path in reads + writes + folders)
            message: That may hold secrets.
          - id: gate
            when: >-
              names_policy_file or any(is_gates(path) for path in reads + writes + folders)
              or any(matches(path, settings_files) for path in writes)
              or any("govern" in c.effects for c in shell)
              or any(matches(c.text, r"\bguard\W+(approvals|hook|config)\b|hooks.client\.py")
              and ("unknown" in c.effects or "run" in c.effects or "script" in c.effects) for c in shell)
            message: The gate's policy, store and settings are for the user alone.
          - id: gate-code
            when: any(inside(path, full_path(own)) for path in writes for own in own_code)
            message: The gate runs from that folder.
        ask_if:
          - id: unusual-command
            when: >-
              tool in ["PowerShell", "pwsh", "Monitor"]
              or any(not (is_everyday(c) or like(c.text, also_allowed)) for c in shell)
              or any(not matches(each, everyday_variables) for c in shell for each in c.assignments)
            message: That is not one of the everyday commands.
          - id: outside-project
            when: >-
              any(not (inside(path, root) or is_agents(path) or (path == "?" and tool in shells))
              for path in reads + writes + lists)
              or any(not inside(path, root) for path in folders + [path for c in shell for path in c.runs])
              or any("check" in c.effects and any(is_agents(path) for path in c.reads) for c in shell)
              or (tool == "apply_patch" and not headers)
            message: That may be outside the project.
          - id: delicate
            when: any(is_delicate(path) for path in writes + folders)
            message: That file decides what runs later.
          - id: hidden-files
            when: on_disk and on_disk.doubts
            message: >-
              That reaches files which may hold secrets, or which can't be told. Name the files or their
              type, as with --include, or have git ignore the secret.
          - id: sandbox
            when: args.get("dangerouslyDisableSandbox", false) or "sandbox_permissions" in args or "workdir" in args
            message: That asks to leave the sandbox, or the working folder.

# Any other tool, such as WebFetch or an MCP server's.
default:
  action: ask
  deny:
    - "**/.{env,envrc,ssh,aws,gnupg,kube,netrc,npmrc,pypirc,pgpass,git-credentials,dev.vars}"
    - "**/.env.{local,dev,development,prod,production,staging,test}"
    - "**/{*.pem,*.key,*.p12,*.pfx,id_rsa,id_ecdsa,id_ed25519,.credentials.json}"
    - "**/{.docker/config.json,.config/gh,.config/gcloud,proc/*/environ,etc/claude-code,etc/codex}"
    - "**/{.sealguard/**,.claude.json,.claude/settings*,.codex/hooks.json,.codex/config.toml,.codex/auth.json}"
    - &own_store "/home/ann/.local/state/sealguard/guard.db*"
    - &own_settings "**/home/ann/shop/.claude/settings.json"
