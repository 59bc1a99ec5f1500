"""Runs a policy's cases, for `guard test` and for pytest.

Every pytest run imports this package for its plugin, so it imports nothing itself.
"""


def is_cases_file(name: str) -> bool:
    return f".{name.lower()}".endswith((".cases.yaml", ".cases.yml"))
