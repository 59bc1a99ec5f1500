"""A draft from the tools that an MCP server lists. Nothing that the server says can grant."""

from collections.abc import Iterable, Mapping
from typing import Any

from guard.common.errors import GuardError
from guard.governance.drafting import writing
from guard.governance.drafting.guesses import among, kind_of
from guard.governance.drafting.writing import Proposal

_ORIGIN = (
    "A first draft, from the tools that an MCP server lists. Names, and the lines marked `>`, are"
    " the server's own words, which nobody has checked."
)
_EXAMPLES: dict[str | None, dict[str, Any]] = {
    "path": {"roots": ["/srv/project"]},
    "http": {"methods": ["GET"], "schemes": ["https"], "hosts": ["docs.example.com"]},
    "sql": {"verbs": ["SELECT"], "tables": ["orders"]},
    "shell": {"commands": ["git status"]},
}


def draft_from_tools(tools: Iterable[Any]) -> str:
    """`tools` are as in an answer to `tools/list`. What has no name can't be called."""
    named = [each for each in tools if isinstance(_object(each).get("name"), str)]
    if not named:
        raise GuardError("the server lists no tools")
    if len(named) > writing.MOST_ENTRIES:
        raise GuardError(f"the server lists more than {writing.MOST_ENTRIES} tools")
    proposals: dict[str, Proposal] = {}
    for proposal in map(_proposal, named):
        if proposal.tool in proposals:
            proposal.action, proposal.why = "deny", "The server lists this name more than once."
        proposals[proposal.tool] = proposal
    return writing.written(_ORIGIN, {None: list(proposals.values())})


def _proposal(tool: Mapping[str, Any]) -> Proposal:
    name, hints = tool["name"], _object(tool.get("annotations"))
    if hints.get("readOnlyHint") is True:
        proposal = Proposal(name, "ask", "The server says that it only reads.")
    elif hints.get("destructiveHint") is True:
        proposal = Proposal(name, "deny", "The server says that it can destroy data.")
    else:
        proposal = Proposal(name, "ask", "It may change things.")
    if isinstance(description := tool.get("description"), str):
        proposal.description = description
    arguments = list(_object(_object(tool.get("inputSchema")).get("properties")))
    shown = arguments[: writing.MOST_ARGUMENTS]
    if arguments:
        more = ["..."] * (len(arguments) > len(shown))
        proposal.notes.append(f"Arguments: {', '.join([*map(writing.brief, shown), *more])}")
    proposal.redact = among(name, arguments, "secret")
    constraints: dict[str | None, dict[str, Any]] = {}
    for argument in shown:
        if (kind := kind_of(name, argument)) in _EXAMPLES:
            blank = {"argument": [], **_EXAMPLES[kind]}
            constraints.setdefault(kind, blank)["argument"].append(argument)
    if constraints:
        proposal.suggested["constraints"] = constraints
    if amounts := among(name, shown, "amount"):
        proposal.notes.append(writing.AMOUNT_NOTE)
        proposal.suggested["preconditions"] = [
            f"{writing.expression_for(each)} > 0" for each in amounts
        ]
    return proposal


def _object(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
