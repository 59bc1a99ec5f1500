"""Finds the secrets in a call's arguments and takes them out. Pure functions of plain data."""
