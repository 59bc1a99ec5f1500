"""The gate as a command hook of a coding agent: one process for each event."""
