"""Which files hold cases. The pytest plugin reads this on every run, so it stays light."""


def is_cases_file(name: str) -> bool:
    return f".{name.lower()}".endswith((".cases.yaml", ".cases.yml"))
