"""Has tree-sitter-bash confirm a reading of a command line."""

import re
from functools import cache
from typing import TYPE_CHECKING

from guard.constraints._shell_reader import Script
from guard.constraints._text import UnreadableError, excerpt

if TYPE_CHECKING:
    from tree_sitter import Language

# fmt: off
_KNOWN_NODES = frozenset({
    "program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "comment",
    "if_statement", "elif_clause", "else_clause", "while_statement", "for_statement", "do_group",
    "command", "command_name", "variable_assignment", "test_command", "test_operator",
    "unary_expression", "binary_expression", "parenthesized_expression",
    "redirected_statement", "file_redirect", "file_descriptor", "herestring_redirect",
    "heredoc_redirect", "heredoc_start", "heredoc_body", "heredoc_content", "heredoc_end",
    "word", "number", "concatenation", "string", "string_content", "raw_string", "ansi_c_string",
    "brace_expression", "regex", "extglob_pattern", "simple_expansion", "expansion",
    "variable_name", "special_variable_name", "arithmetic_expansion", "command_substitution",
    "process_substitution",
})
# fmt: on


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def confirm_reading(text: str, script: Script) -> None:
    """Refuse bad grammar, an unlisted kind of node, or a command that `script` doesn't have."""
    from tree_sitter import Parser

    # One byte a character keeps the two readings' offsets the same.
    source = re.sub(r"[^\x00-\x7f]", "x", text).encode() + b"\n"
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        raise UnreadableError("it is not well-formed Bash")
    names = {
        next((word.offset for word in words if not word.is_assignment), None)
        for words in script.commands
    }
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type not in _KNOWN_NODES:
            shown = excerpt(text[node.start_byte : node.end_byte], 30)
            raise UnreadableError(f"unsupported syntax at {shown}")
        if node.type == "command_name":
            written = text[node.start_byte : node.end_byte]
            if node.end_byte - len(written.lstrip()) not in names:
                raise UnreadableError(f"it is unclear whether {excerpt(written)} is a command")
        pending += node.named_children
