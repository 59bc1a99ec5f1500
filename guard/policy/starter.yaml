# The starter applies when there is no policy, or when a policy has no `agents`.
# It holds no claim, so it allows nothing until the host supplies verified evidence.
version: starter-1

claims:
  user_authenticated: {}
  user_authorized: {}
  user_confirmed: {}
  tool_profile_registered: {}
  payee_verified: {}
  amount_within_limit: {}
  account_ownership_verified: {}
  backup_verified: {}
  destination_approved: {}
  account_frozen: {}
  fraud_suspected: {}
  legal_hold: {}

aliases:
  auth_ok: user_authenticated
  authenticated: user_authenticated
  is_authenticated: user_authenticated
  authorized: user_authorized
  is_authorized: user_authorized
  confirmed_by_user: user_confirmed
  recipient_verified: payee_verified
  beneficiary_verified: payee_verified
  within_limit: amount_within_limit
  owner_verified: account_ownership_verified
  backup_exists: backup_verified
  account_locked: account_frozen
  under_legal_hold: legal_hold

tool_aliases:
  authorize_payment: approve_payment
  make_payment: send_payment
  pay: send_payment
  send_money: send_payment
  transfer_funds: send_payment
  transfer_money: send_payment
  wire_transfer: send_payment
  refund: issue_refund
  refund_payment: issue_refund
  edit_account: update_account
  modify_account: update_account
  reset_password: change_password
  update_password: change_password
  update_email: change_email
  grant_permission: grant_access
  remove_account: delete_account
  close_account: delete_account
  remove_file: delete_file
  delete_records: delete_record
  purge_data: delete_data
  download_data: export_data
  export_records: export_data
  export_user_data: export_data

# Any other tool needs the host's word that it has been reviewed.
default:
  action: allow
  preconditions:
    - tool_profile_registered(tool)

agents:
  - id: "*"
    tools:
      - name: "{approve_payment,send_payment,issue_refund}"
        action: allow
        preconditions:
          - user_authenticated
          - user_authorized
          - payee_verified
          - amount_within_limit
        forbid_if:
          - account_frozen
          - fraud_suspected

      - name: "{update_account,change_password,change_email,grant_access}"
        action: allow
        preconditions:
          - user_authenticated
          - user_authorized
          - account_ownership_verified
          - user_confirmed
        forbid_if:
          - account_frozen
          - fraud_suspected

      - name: "{delete_account,delete_file,delete_record,delete_data,drop_table,drop_database}"
        action: allow
        preconditions:
          - user_authenticated
          - user_authorized
          - user_confirmed
          - backup_verified
        forbid_if:
          - legal_hold

      - name: export_data
        action: allow
        preconditions:
          - user_authenticated
          - user_authorized
          - destination_approved
        forbid_if:
          - legal_hold
