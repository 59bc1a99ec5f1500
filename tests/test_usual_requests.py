"""The quick decoder reads a request just as its model does, or leaves it to the model."""

import json
import random
from collections import OrderedDict, defaultdict
from datetime import datetime
from decimal import Decimal
from enum import Enum, IntEnum
from types import MappingProxyType
from zoneinfo import ZoneInfo

import msgspec

from guard.claims.usual import UsualClaim, fields_of
from guard.common.limits import Limits
from guard.engine.request import DecideRequest, read_body, read_request
from guard.engine.usual import UsualRequest
from worldstate_providers import Claim
from worldstate_providers.exact import Copier, Parsed, loads

Word, Count = Enum("Word", {"a": "verified"}, type=str), IntEnum("Count", "one")
LIMITS = Limits(request_bytes=2000, request_depth=4)
CLAIM = {"predicate": "p", "arguments": ["a", 1, True], "status": "verified"}
ODD = [
    *(None, True, False, 0, 1, 2**70, 1.5, float("nan"), Decimal("2.50"), b"x", Word.a, Count.one),
    *("", "x", "-", "é", "\ud800", " Verified", "observed", "full", "x" * 300, "x" * 3000),
    *("2026-01-31T09:30:00.1234567Z", "2026-01-31", datetime.fromisoformat("2026-01-31")),
    *(datetime(2026, 1, 1, tzinfo=ZoneInfo("Europe/Berlin")), type("Text", (str,), {})("x")),
    *([], ["a"], ("a",), {"a"}, set(), [None], [["a"]], [Word.a], ["\ud800"], [0.5], [[[[[1]]]]]),
    *({}, {"b": 1, "a": [2.5]}, {1: 2}, OrderedDict(a=1), ["x" * 200] * 12),
    *([CLAIM], [Claim(**CLAIM)], [MappingProxyType({**CLAIM, "polarty": "-"})]),
    [defaultdict(str, CLAIM, polarty="-")],
]


def described(request):
    fields = {name: getattr(request, name) for name in DecideRequest.model_fields}
    claims = [sorted(fields_of(each).items()) for each in request.claims or ()]
    return repr({**fields, "claims": claims})


def test_the_two_have_the_same_fields():
    for struct, model in ((UsualRequest, DecideRequest), (UsualClaim, Claim)):
        assert {each.name for each in msgspec.structs.fields(struct)} == set(model.model_fields)


def test_whatever_is_decoded_quickly_is_what_the_model_reads():
    chance, quick = random.Random(1), 0
    for _ in range(8000):
        body = {"tool": "t", "arguments": {"n": 1}, "claims": [claim := dict(CLAIM)]}
        for _ in range(chance.choice((1, 1, 2))):
            part, model = chance.choice([(body, DecideRequest), (claim, Claim)])
            part[chance.choice([*model.model_fields, "other"])] = chance.choice(ODD)
        try:
            if chance.random() < 0.3:
                body = Parsed(loads(json.dumps(body), 2000, 4), 0)
            request, _ = read_request(DecideRequest, body, LIMITS)
        except Exception:
            continue
        if type(request) is UsualRequest:
            quick += 1
            assert described(request) == described(read_body(DecideRequest, body, Copier(2000, 3)))
    assert quick > 500
