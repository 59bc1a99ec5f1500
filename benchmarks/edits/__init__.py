"""Mechanical edits of a policy: those that loosen it, and those that only spell it otherwise.

They work on the policy's data and on Python's syntax trees, and know nothing of the analysis.
"""
