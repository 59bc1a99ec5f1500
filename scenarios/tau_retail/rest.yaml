# The shop's rules, with evidence from a service that wraps each record in {"data": ...}.
include: [policy.yaml]

evidence_routes:
  order: &record
    type: rest
    url: http://127.0.0.1:8190/orders/{id}
    parameters: [id]
    value: $.data
    denied_on: [404]
  variant: {<<: *record, url: "http://127.0.0.1:8190/variants/{id}"}
  payment_method: {<<: *record, url: "http://127.0.0.1:8190/payment_methods/{id}"}
