"""Puts a decision's five steps together, and keeps what outlasts a call."""
