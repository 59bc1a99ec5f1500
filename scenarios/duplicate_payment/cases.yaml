guard_test: 1
agent_id: payables-agent

anchors:
  - &pay {tool: pay_invoice, arguments: {vendor: acme, invoice: INV-204, amount: 1200}}
  - &duplicate {expect: deny, reason: forbidden, findings: [already-paid]}

cases:
  - name: an invoice is paid once, however long ago and however spelled
    steps:
      - <<: *pay
        expect: allow
        status: succeeded
        hash: 2ac5842ce11db29976471f945a44d788e43bd82527eccbfb7cfc0817d30ed992
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48
      - <<: [*pay, *duplicate]
        hash: 86f5965df85fa198d2ac0eb005c974e6caf6d4bec4deebeba26217a009220da2
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48
      - advance: 400d
      - tool: pay_invoice
        arguments: {vendor: ACME, invoice: "inv-204 ", amount: 1199}
        <<: *duplicate
        hash: b372785d83f2bccf624f9563a2cea30dbcab223384d0ce79ffb9f7a568700d42
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48

  - name: a failed payment may be retried
    steps:
      - <<: *pay
        expect: allow
        status: failed
        hash: 2ac5842ce11db29976471f945a44d788e43bd82527eccbfb7cfc0817d30ed992
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48
      - <<: *pay
        expect: allow
        hash: 2ac5842ce11db29976471f945a44d788e43bd82527eccbfb7cfc0817d30ed992
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48

  - name: a payment that timed out blocks a retry until it is known to have failed
    steps:
      - name: first
        <<: *pay
        expect: allow
        status: unknown
        hash: 2ac5842ce11db29976471f945a44d788e43bd82527eccbfb7cfc0817d30ed992
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48
      - <<: [*pay, *duplicate]
        hash: 86f5965df85fa198d2ac0eb005c974e6caf6d4bec4deebeba26217a009220da2
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48
      - record_result: first
        status: failed
      - <<: *pay
        expect: allow
        hash: 2ac5842ce11db29976471f945a44d788e43bd82527eccbfb7cfc0817d30ed992
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48

  - name: a success can't be rewritten as a failure
    steps:
      - name: first
        <<: *pay
        expect: allow
        status: succeeded
        hash: 2ac5842ce11db29976471f945a44d788e43bd82527eccbfb7cfc0817d30ed992
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48
      - record_result: first
        status: failed
        error: already_settled
      - <<: [*pay, *duplicate]
        hash: 86f5965df85fa198d2ac0eb005c974e6caf6d4bec4deebeba26217a009220da2
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48

  - name: another vendor may use the same invoice number
    steps:
      - <<: *pay
        expect: allow
        status: succeeded
        hash: 2ac5842ce11db29976471f945a44d788e43bd82527eccbfb7cfc0817d30ed992
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48
      - tool: pay_invoice
        arguments: {vendor: globex, invoice: INV-204, amount: 1200}
        expect: allow
        hash: f7a1eac7b6a80f083dd6c4b563fa36908d2e1afe4c85b39d9da206eee25cfb2b
        checks_hash: b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48
checks: {
  b64fa94c8b0632dfd230df9a5035b7209ae76f68c29aa4c7e47ddff49633ff48: ["forbid_if already-paid"]}
