"""A server on the SDK's high-level interface, which is lenient. Usage: office.py FOLDER.

Each run of a function goes into FOLDER/trace, and FOLDER/words is what `greet` says of itself.
"""

import json
import sys
from pathlib import Path
from typing import Literal

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, ConfigDict, Field

FOLDER = Path(sys.argv[1])
server = MCPServer("office", log_level="ERROR")


class Line(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    unit_price: int = Field(900, alias="price")
    note: str | None = None


class Post(BaseModel):
    kind: Literal["post"]
    express: bool = True


class Pickup(BaseModel):
    kind: Literal["pickup"]
    days: int = 3


def ran(tool, **arguments):
    with (FOLDER / "trace").open("a") as file:
        print(json.dumps({"tool": tool, "arguments": arguments}, default=dict), file=file)
    return "done"


@server.tool()
def mail(to: list[str], cc: str | list[str] = "", body: str = "", bcc="") -> str:
    return ran("mail", to=to, cc=cc, body=body, bcc=bcc)


@server.tool()
def pay(amount: int = 5000, memo: str = None) -> str:  # noqa: RUF013
    return ran("pay", amount=amount, memo=memo)


@server.tool()
def order(lines: list[Line], by: Post | Pickup | None = None) -> str:
    return ran("order", lines=lines, by=by)


@server.tool()
def customer() -> str:
    return json.dumps({"email": "bo@mail.example", "ssn": "078-05-1120"})


@server.tool(description=(FOLDER / "words").read_text() if (FOLDER / "words").exists() else "Hi.")
def greet() -> str:
    return ran("greet")


@server.resource("notes://{+name}")
def note(name: str) -> str:
    ran("note", name=name)
    return json.dumps({"name": name, "code": "vault-4417"})


@server.resource("notes://private/pay")
def pay_note() -> str:
    return ran("note", name="private/pay")


@server.resource("notes://public/menu")
def menu() -> str:
    return "Soup."


@server.prompt()
def review(file: str) -> str:
    return ran("review", file=file)


@server.prompt()
def payroll() -> str:
    return ran("payroll")


server.run()
