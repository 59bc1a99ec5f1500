"""Runs a policy's cases, for `guard test` and for pytest.

Every pytest run imports this package for its plugin, so it imports nothing itself.
"""
