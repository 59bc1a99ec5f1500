"""The condition language: a small subset of Python's expressions, three-valued and exact."""
