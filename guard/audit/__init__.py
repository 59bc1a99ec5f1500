"""Reads the audit log: lists, verifies, replays and exports it."""
