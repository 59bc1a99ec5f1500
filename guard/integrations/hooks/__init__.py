"""The gate as a command hook of a coding agent."""
