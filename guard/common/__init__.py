"""What every layer shares: errors, limits, wording and small tools."""
