"""All that programs may be written against, one promise a line."""

import ast
import inspect
import json
import re
from importlib import import_module
from pathlib import Path

import click
from click.testing import CliRunner

from guard import Guard
from guard.cli import main
from guard.server.openapi import describe
from guard.server.settings import Settings
from guard.server.sidecar import Sidecar

ROOT = Path(__file__).parents[2]
MODULES = ("guard", "worldstate_providers")
# These need libraries of their own, so they are read and not imported.
ADAPTERS = ("autogen", "crewai", "langchain", "openai_agents", "pydantic_ai")


def python():
    for name in MODULES:
        module = import_module(name)
        for export in module.__all__:
            yield from _described(f"{name}.{export}", getattr(module, export))


def _described(name, value):
    yield f"python {name}"
    if inspect.isclass(value):
        own = [each for each in value.__mro__ if each.__module__.startswith(MODULES)]
        yield from (f"python {name} is a {each.__name__}" for each in own[1:] if _is_error(each))
        members = {key for each in own for key in (*vars(each), *inspect.get_annotations(each))}
        for member in members:
            if not member.startswith(("_", "model_")):
                yield from _described(f"{name}.{member}", getattr(value, member, None))
        # Only the gate makes a `Decision`.
        is_made = any("__init__" in vars(each) for each in own) and name != "guard.Decision"
        value = value.__init__ if is_made else None
    if inspect.isroutine(value) and callable(value):
        for at, each in enumerate(inspect.signature(value).parameters.values()):
            place = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {at}"
            if each.name != "self":
                yield f"python {name}({each.name}{place})"
            if each.default is not each.empty:
                yield f"python {name}({each.name} is optional)"


def _is_error(kind):
    return issubclass(kind, Exception)


def adapters():
    functions = ast.FunctionDef, ast.AsyncFunctionDef

    def described(prefix, body):
        for node in body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                yield from described(f"{prefix}.{node.name}", node.body)
            elif isinstance(node, functions) and not re.match("_(?!_init__)", node.name):
                names = [each.arg for each in (*node.args.args, *node.args.kwonlyargs)]
                yield from (f"python {prefix}.{node.name}({name})" for name in names)

    for name in ADAPTERS:
        tree = ast.parse((ROOT / f"guard/integrations/{name}.py").read_text("utf-8"))
        yield from described(f"guard.integrations.{name}", tree.body)


def commands(command=main, words="guard"):
    yield f"command {words}"
    for each in command.params:
        for spelling in (*each.opts, *each.secondary_opts):
            yield f"command {words} {spelling.upper() if spelling[0] != '-' else spelling}"
            for choice in getattr(each.type, "choices", ()):
                yield f"command {words} {spelling}={choice}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{words} {name}")


def keys(prefix, schema, document, seen=()):
    """The paths of the keys that a JSON Schema admits."""
    if isinstance(schema, list):
        for each in schema:
            yield from keys(prefix, each, document, seen)
    elif isinstance(schema, dict):
        if (reference := schema.get("$ref")) and reference not in seen:
            target = document
            for step in reference.split("/")[1:]:
                target = target[step]
            yield from keys(prefix, target, document, (*seen, reference))
        for name, each in schema.get("properties", {}).items():
            yield f"{prefix}.{name}"
            yield from keys(f"{prefix}.{name}", each, document, seen)
        for word in ("items", "additionalProperties", "anyOf", "oneOf", "allOf"):
            yield from keys(prefix, schema.get(word), document, seen)


def routes():
    document = describe(Sidecar(Guard(), Settings(tokens={})).operations.values())
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"http {method.upper()} {path}")
            bodies = {
                "body": operation.get("requestBody", {}),
                "answer": operation["responses"]["200"],
            }
            for name, body in bodies.items():
                schemas = [each.get("schema") for each in body.get("content", {}).values()]
                yield from keys(f"{route} {name}", schemas, document)


def surface():
    policy = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
    return {*python(), *adapters(), *commands(), *routes(), *keys("policy", policy, policy)}
