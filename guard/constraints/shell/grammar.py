"""Has tree-sitter-bash check how a command line's commands are joined and nested."""

from functools import cache
from typing import TYPE_CHECKING

from guard.constraints.shell.reader import COMMAND
from guard.constraints.text import UnreadableError

if TYPE_CHECKING:
    from tree_sitter import Language

# fmt: off
_KNOWN_NODES = frozenset({
    "program", "list", "pipeline", "subshell", "compound_statement", "negated_command",
    "if_statement", "elif_clause", "else_clause", "while_statement", "for_statement", "do_group",
    "variable_name",
})
# fmt: on


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def check_outline(outline: str) -> None:
    """Refuse bad grammar, an unlisted kind of node, or a command where the reader found none."""
    if outline == COMMAND:
        return  # Most lines are one command, and a hook then need not load the parser.
    from tree_sitter import Parser

    pending = [Parser(_bash()).parse(outline.encode() + b"\n").root_node]
    while pending:
        node = pending.pop()
        if node.type == "command" and node.text == COMMAND.encode():
            continue
        if node.has_error or node.type not in _KNOWN_NODES:
            raise UnreadableError("it is not well-formed Bash")
        pending += node.named_children
