"""JSON-RPC messages: read so that no server can take them for something else, and made."""

import codecs
import json
import secrets
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from guard.common.errors import GuardError
from guard.common.lanes import Lane, lane_for
from guard.evidence.steps import in_thread

MODERN_VERSION = "2026-07-28"
LEGACY_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION = -32020, -32021, -32022

MAX_CLIENT_BYTES = 16 * 1024 * 1024
MAX_SERVER_BYTES = 64 * 1024 * 1024

_ENVELOPE_KEYS = ("jsonrpc", "id", "method", "params", "result", "error")
PROTOCOL_KEYS = ("_meta", "task", "requestState", "inputResponses")
"""The parameters of a call that are not the gate's to decide on."""
_KEYS = ("name", "arguments", "uri", "taskId", "notifications", *PROTOCOL_KEYS)
_GATED = ("tools/call", "resources/read", "prompts/get")
# In JSON the first two can stand only between values, and the others only in strings.
_LINE_ENDS = {
    **dict.fromkeys((b"\r", b"\n"), b" "),
    **{each.encode(): b"\\u%04x" % ord(each) for each in "\x85\u2028\u2029"},
}
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_LENIENT = json.JSONDecoder(parse_float=Decimal)

Id: TypeAlias = str | int
Json: TypeAlias = dict[str, Any]


class Frame(msgspec.Struct, frozen=True):
    """One message. Unless it is changed, it travels on in the bytes that it came in."""

    data: Json
    raw: bytes | None = None
    mirrored: Mapping[str, str] | None = None
    """The arguments that HTTP headers repeat. None if the message has not met HTTP."""
    status: int | None = None
    """The HTTP status that a response came with, or should leave with."""
    challenge: str | None = None
    """The `WWW-Authenticate` header that goes with that status."""

    @property
    def id(self) -> Any:
        return self.data.get("id")

    @property
    def method(self) -> str | None:
        method = self.data.get("method")
        return method if isinstance(method, str) else None

    @property
    def is_request(self) -> bool:
        return self.method is not None and "id" in self.data

    @property
    def params(self) -> Json:
        return object_in(self.data, "params")

    @property
    def result(self) -> Json:
        return object_in(self.data, "result")

    @property
    def meta(self) -> Json:
        return object_in(self.params, "_meta")

    @property
    def is_modern(self) -> bool:
        return VERSION_KEY in self.meta

    def changed(self, **members: Any) -> "Frame":
        return replace(self, data={**self.data, **members}, raw=None)

    def line(self) -> bytes:
        """Without line ends: a reader that split at one could find another message inside."""
        try:
            line = _ENCODER.encode(self.data) if self.raw is None else self.raw
        except UnicodeError:
            line = _written(self.data).encode()
        for ending, harmless in _LINE_ENDS.items():
            line = line.replace(ending, harmless)
        return line


Emit: TypeAlias = Callable[[Frame], Awaitable[None]]


class ProtocolError(GuardError):
    """A message is answered with a JSON-RPC error, and goes no further."""

    def __init__(self, code: int, message: str, id: Id | None = None, data: Any = None) -> None:
        super().__init__(message)
        self._error = {"code": code, "message": message, **({"data": data} if data else {})}
        self._id = id

    def response(self, id: Id | None = None) -> Frame:
        return Frame({"jsonrpc": "2.0", "id": self._id if id is None else id, "error": self._error})


class InternalError(ProtocolError):
    """The request is sound, but can't be served."""

    def __init__(self, message: str = "the gate failed; see its log", id: Id | None = None) -> None:
        super().__init__(INTERNAL_ERROR, message, id)


def object_in(data: Any, key: str) -> Json:
    value = data.get(key) if isinstance(data, dict) else None
    return value if isinstance(value, dict) else {}


def request(id: Id, method: str, params: Json) -> Frame:
    return Frame({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def own_id() -> str:
    """For a request of the proxy's. No client can guess it."""
    return f"sealguard-{secrets.token_hex(8)}"


def notification(method: str, params: Json) -> Frame:
    return Frame({"jsonrpc": "2.0", "method": method, "params": params})


def response(to: Frame, result: Json) -> Frame:
    kind = {"resultType": "complete"} if to.is_modern else {}
    return Frame({"jsonrpc": "2.0", "id": to.id, "result": {**kind, **result}})


def tool_error(to: Frame, text: str) -> Frame:
    return response(to, {"content": [{"type": "text", "text": text}], "isError": True})


def read_from_server(raw: bytes) -> Frame | None:
    """None if it is no message. Servers aren't held to the strictness that clients are."""
    with suppress(ValueError, ArithmeticError, RecursionError):
        if isinstance(data := _LENIENT.decode(raw.decode()), dict):
            return Frame(data, raw.strip()) if "jsonrpc" in data else None
    return None


async def aread_from_client(raw: bytes) -> Frame:
    """A large message is read in a thread, so that other calls go on meanwhile."""
    if (lane := lane_for(len(raw))) is Lane.LOOP:
        return read_from_client(raw)
    return await in_thread(read_from_client, raw, lane=lane)


def read_from_client(raw: bytes) -> Frame:
    """Raises `ProtocolError` for whatever two JSON-RPC readers might disagree on."""
    if len(raw) > MAX_CLIENT_BYTES:
        raise ProtocolError(INVALID_REQUEST, f"a message is at most {MAX_CLIENT_BYTES} bytes")
    try:
        text = raw.removeprefix(codecs.BOM_UTF8).decode()
        try:
            data, twice = _STRICT.decode(text), None
        except _RepeatedKeyError as error:
            data, twice = _LENIENT.decode(text), str(error)  # Only for its id.
    except (ValueError, ArithmeticError, RecursionError):
        raise ProtocolError(PARSE_ERROR, "the message is not valid JSON in UTF-8") from None
    if not isinstance(data, dict):
        raise ProtocolError(INVALID_REQUEST, "a message is one JSON object; batches are refused")
    frame = Frame(data, text.encode().strip())
    id = frame.id if frame.is_request and type(frame.id) in (str, int) else None
    if flaw := twice or _envelope_flaw(frame):
        raise ProtocolError(INVALID_REQUEST, flaw, id)
    if frame.is_request and (flaw := _params_flaw(frame)):
        raise ProtocolError(INVALID_PARAMS, flaw, id)
    return frame


def miscased(keys: Iterable[str], known: Iterable[str]) -> str | None:
    """Some decoders, Go's among them, match keys without regard to case. C's stop at a NUL."""
    exact, spellings = set(known), dict[str, str]()
    for key in keys:
        if "\0" in key:
            return f"the name {key[:40]!r} holds a NUL"
        if key in exact:
            continue
        spellings = spellings or {_folded(each): each for each in exact}
        if meant := spellings.get(_folded(key)):
            return f"the name {key[:40]!r} differs only in case from {meant[:40]!r}"
    return None


def _envelope_flaw(frame: Frame) -> str | None:
    data, method = frame.data, frame.method
    if flaw := miscased(data, _ENVELOPE_KEYS):
        return flaw
    if data.get("jsonrpc") != "2.0":
        return 'jsonrpc must be "2.0"'
    if sum(key in data for key in ("method", "result", "error")) != 1:
        return "a message has one of method, result and error"
    if "method" not in data:
        return None
    if method is None or not method.isprintable():
        return "the method must be printable text"
    if "id" in data and type(frame.id) not in (str, int):
        return "an id is a string or an integer"
    if (meant := _folded(method.strip())) in _GATED and (method != meant or "id" not in data):
        return f"a call needs an id, and the method spelt {meant}"
    return None


def _params_flaw(request: Frame) -> str | None:
    if not isinstance(request.data.get("params"), dict | None):
        return "a request's params are an object"
    params = request.params
    if flaw := miscased(params, _KEYS) or (request.method == "tools/call" and _call_flaw(params)):
        return flaw
    return _values_flaw({key: it for key, it in params.items() if key not in PROTOCOL_KEYS})


def _call_flaw(params: Json) -> str | None:
    if not isinstance(name := params.get("name"), str):
        return "a call needs the tool's name"
    if not name.isprintable() or name != name.strip():
        return "a tool's name is printable text, with no space around it"
    if not isinstance(params.get("arguments"), dict | None):
        return "a call's arguments are an object"
    return None


def _values_flaw(values: Json) -> str | None:
    waiting: list[Any] = [values]
    while waiting:
        if isinstance(value := waiting.pop(), list):
            waiting += value
        elif isinstance(value, dict):
            if flaw := miscased(value, {_folded(key): key for key in value}.values()):
                return flaw
            waiting += value.values()
        elif isinstance(value, Decimal) and _poses_as_another(value):
            return f"most servers would read {str(value)[:40]} as {float(value)}"
    return None


def _poses_as_another(number: Decimal) -> bool:
    """99.999999999999999999 is under a limit of 100, until the server reads it as a double.

    Rounding keeps order, so it can pass a short constant of the policy's only by landing on it.
    """
    read = float(number)
    return Decimal(repr(read)) != number and float(f"{read:.{sys.float_info.dig}g}") == read


def _folded(text: str) -> str:
    # By way of upper case, as Java compares, a dotless i is an i too.
    return text.upper().casefold()


class _RepeatedKeyError(Exception):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _RepeatedKeyError(f"the key {key[:40]!r} appears twice in one object")
    return found


def _no_constant(name: str) -> None:
    raise ValueError(name)


_STRICT = json.JSONDecoder(
    object_pairs_hook=_unique, parse_float=Decimal, parse_constant=_no_constant
)


def _written(value: Any) -> str:
    """The standard encoder can't write a `Decimal`, nor msgspec the half emoji of a cut text."""
    if isinstance(value, dict):
        return f"{{{','.join(f'{json.dumps(k)}:{_written(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)
