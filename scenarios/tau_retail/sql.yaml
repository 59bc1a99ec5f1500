# The shop's rules, with evidence from its own tables: SQLite, PostgreSQL, MariaDB or MySQL.
include: [policy.yaml]

evidence_routes:
  order:
    type: sql
    url_from_env: SHOP_DB
    parameters: [id]
    query: SELECT user_id, status, items, payments FROM orders WHERE id = :id
  variant:
    type: sql
    url_from_env: SHOP_DB
    parameters: [id]
    query: SELECT product_id, available, price FROM variants WHERE id = :id
  payment_method:
    type: sql
    url_from_env: SHOP_DB
    parameters: [id]
    query: SELECT user_id, source, balance FROM payment_methods WHERE id = :id
