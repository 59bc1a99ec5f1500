"""The gate as a command hook of Claude Code and Codex: one process for each event."""
