"""Measures a case, and writes the outcomes as facts for the solver."""
