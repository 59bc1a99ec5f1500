"""What a host holds: the gate, its sessions and decisions, and a call's one lifecycle."""
