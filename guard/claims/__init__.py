"""Claims and rules, indexed so that a decision touches only what its conditions can reach."""
