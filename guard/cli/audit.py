"""`guard audit`: read and check the audit log."""

import click

from guard.cli._audit_check import checkpoint_command, replay_command, verify_command
from guard.cli._audit_read import export_command, list_command, show_command

command = click.Group(
    "audit",
    [
        list_command,
        show_command,
        verify_command,
        replay_command,
        export_command,
        checkpoint_command,
    ],
    help="""Read, check, replay and export the audit log.

    Give a command --store URL, or a FILE that export wrote (- is standard input). The exit status
    is 1 if the log has a fault, and 2 if the command could not do its job.
    """,
)
