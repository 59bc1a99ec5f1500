"""Recorded decisions as cases for `guard test`: `needs` finds the records, `steps` words them."""
