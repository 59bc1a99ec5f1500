version: manager-approval-1

sessions: {approval_timeout: 1h}

agents:
  - id: support-agent
    tools:
      - name: refund
        action: allow
        ask_if:
          - id: large
            when: args.amount > 500
            message: A refund above 500 needs a manager.
        approvers: [manager]
