"""What the gate remembers between calls: sessions, seals, history, budgets and approvals."""
