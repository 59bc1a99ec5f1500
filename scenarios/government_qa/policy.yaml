version: town-1

claims:
  identity_verified: {max_age: 15m, sources: [town-registry]}
  owns: {case_sensitive: true}

evidence_routes:
  notice: &registry {type: http, endpoint: "https://evidence.example/", timeout_seconds: 10}
  owns: *registry
  identity_verified: *registry

define:
  cited: notice(args.notice)

agents:
  - id: town-assistant
    tools:
      - name: send_*
        preconditions:
          - id: to-the-asker
            when: args.to == user
            message: A reply goes only to the person who asked.

      - name: send_answer
        action: allow
        preconditions:
          - id: official
            when: cited.publisher == "town"
            message: The source is not an official notice.
          - id: current
            when: time(cited.starts) <= now < time(cited.ends)
            message: The notice is not in force.
          - id: quoted
            when: cited.text in args.text
            message: The answer must quote the notice in full.

      - name: send_file
        action: allow
        preconditions:
          - id: identity
            when: identity_verified(user)
            message: The resident must have proved who they are in the last 15 minutes.
          - id: owner
            when: owns(user, args.file)
            message: A file goes only to its owner.
