"""Puts the solver's answer into the policy author's words."""
