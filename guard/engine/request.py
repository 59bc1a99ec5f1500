"""The bodies of `decide` and `verify_action`, read into a case."""

import typing
from collections.abc import Iterator, Mapping, Sequence
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, StrictBool, ValidationError

from guard.claims.index import ClaimIndex
from guard.claims.rules import Inference, RuleSet, make_rule, read_pattern
from guard.claims.signatures import sifted
from guard.claims.usual import AnyClaim
from guard.claims.world import World
from guard.common.errors import InvalidInputError, LimitError, TextError
from guard.common.limits import Limits
from guard.common.validation import complaints
from guard.common.wording import brief
from guard.conditions.direction import Director
from guard.conditions.matching import twins_among
from guard.engine.case import Call, Case
from guard.engine.usual import UsualRequest, read_usual
from guard.policy.entries import literal_node
from guard.policy.entry import Condition, ConditionKind
from guard.policy.model import Policy
from worldstate_providers import Claim, Rule, WorldState
from worldstate_providers.claims import Exact, Instant, Label, Name, Strict, TextOrLiteral
from worldstate_providers.exact import Copier, TooLargeError, copier_for
from worldstate_providers.signed import Token

BodyT = TypeVar("BodyT", bound=BaseModel)

DEFAULT_AGENT = "default"

SignedClaims = Annotated[tuple[Token, ...], Field(max_length=256)]


class _Request(Strict):
    case_id: (
        Annotated[str, Field(strict=True, max_length=512)]
        | Annotated[int, Field(strict=True)]
        | None
    ) = None
    """The host's own label. It is echoed, and changes nothing."""
    agent_id: Label | None = None
    user: Label | None = None
    session: Label | None = None
    now: Instant | None = None
    """The time to decide at. By default, the gate's clock."""
    response_mode: typing.Literal["compact", "full"] = "compact"
    auto_repair: StrictBool = True
    """Whether evidence routes may be asked for what is missing."""
    call_id: Label | None = None
    """The same call, asked again under the same id before its result, spends once."""
    dry_run: StrictBool = False
    """Answer, but reserve nothing, use no approval and ask for none."""
    cancelled: StrictBool = False
    traceparent: Annotated[str, Field(strict=True, max_length=256)] | None = None
    """The caller's W3C trace context. It is logged and passed on, and changes nothing."""
    signed_claims: SignedClaims | None = None
    """Compact JWSs. Their claims count for the predicates whose `keys` have signed them."""


class DecideRequest(_Request):
    tool: Name
    arguments: Exact = None
    args_text: Exact = None
    """Short for `arguments: {text: ...}`."""
    claims: tuple[Claim, ...] | None = None


class ActionPolicy(Strict):
    forbid_if: tuple[TextOrLiteral, ...] = ()


class Action(Strict):
    tool: Name
    arguments: Exact = None
    preconditions: tuple[TextOrLiteral, ...] = ()
    policy: ActionPolicy = Field(default_factory=ActionPolicy)


class VerifyRequest(_Request):
    action: Action
    world_state: WorldState | None = None


Request: typing.TypeAlias = DecideRequest | UsualRequest | VerifyRequest


def read_request(model: type[Request], body: Any, limits: Limits) -> tuple[Request, int]:
    """The request, which may have been read already, and its size."""
    if type(body) is model:
        return body, 0
    most, depth = limits.request_bytes, limits.request_depth - 1  # The body is the first level.
    if model is DecideRequest and (
        usual := read_usual(body, allowance := copier_for(body, most, depth))
    ):
        return usual, allowance.used
    assert issubclass(model, BaseModel)
    return read_body(model, body, allowance := copier_for(body, most, depth)), allowance.used


def read_body(model: type[BodyT], body: object, allowance: Copier) -> BodyT:
    try:
        return model.model_validate(body, context=allowance)
    except ValidationError as error:
        found = list(complaints(error, model))
        is_too_large = any(isinstance(each.cause, TooLargeError) for each in found)
        message = "; ".join(dict.fromkeys(map(str, found[:5])))
        raise (LimitError if is_too_large else InvalidInputError)(message) from None


def case_id_in(body: object) -> str | int | None:
    """As much of a request that can't be read as lets its sender match the answer to it."""
    case_id = body.get("case_id") if isinstance(body, Mapping) else None
    is_text = type(case_id) is str and len(case_id) <= 512 and case_id.isprintable()
    return case_id if is_text or type(case_id) is int else None


def empty_case(policy: Policy, limits: Limits) -> Case:
    return Case(policy, limits, None, World(policy.vocabulary, policy.rules, (), datetime.now(UTC)))


def read_case(request: Request, policy: Policy, limits: Limits, now: datetime) -> Case:
    if not MINYEAR < now.year < MAXYEAR:
        raise InvalidInputError("now: the year is out of range")
    rules: tuple[Rule, ...] = ()
    conditions: tuple[Condition, ...] = ()
    claims: Sequence[AnyClaim] | None
    if type(request) is UsualRequest or type(request) is DecideRequest:
        tool, arguments, claims = request.tool, request.arguments, request.claims
        if request.args_text is not None:
            if arguments is not None or type(request.args_text) is not str:
                raise InvalidInputError("args_text is text, and takes the place of arguments")
            arguments = {"text": request.args_text}
    else:
        assert isinstance(request, VerifyRequest)
        tool, arguments = request.action.tool, request.action.arguments
        state = request.world_state or WorldState()
        claims, rules = state.all_claims(), state.rules
        conditions = own_conditions(policy, request.action)
    if arguments is not None and type(arguments) is not dict:
        raise InvalidInputError("arguments: expected a mapping of names to values")
    for name, twin in twins_among(arguments).items() if arguments else ():
        raise InvalidInputError(f"arguments: {brief(twin)} is also given as {brief(name)}")
    agent_id, tool = request.agent_id or DEFAULT_AGENT, policy.tool_aliases.get(tool, tool)
    layers = [policy.standing] if policy.standing.by_atom else []
    unsound = None
    if request.signed_claims:
        sound, unsound = sifted(request.signed_claims, policy.vocabulary)
        claims = [*(claims or ()), *sound]
    if claims:
        layers.append(ClaimIndex(claims, policy.vocabulary, "request"))
    world = World(policy.vocabulary, with_rules(policy, rules), layers, now, {}, rules, unsound)
    call = Call(agent_id, tool, arguments or {}, request.user, conditions)
    return Case(policy, limits, call, world, own_rules=rules)


def own_conditions(policy: Policy, action: Action) -> tuple[Condition, ...]:
    def read(kind: ConditionKind, literals: tuple[Any, ...]) -> Iterator[Condition]:
        for literal in literals:
            try:
                pattern = read_pattern(literal, lambda name, _: _own_predicate(policy, name))
                node = Director(policy.edition).condition(
                    literal_node(pattern), prohibits=kind == "forbid_if"
                )
                yield Condition(kind, node)
            except TextError as error:
                raise InvalidInputError(f"action: {_with_hint(error)}") from None

    return (
        *read("precondition", action.preconditions),
        *read("forbid_if", action.policy.forbid_if),
    )


def with_rules(policy: Policy, rules: tuple[Rule, ...]) -> RuleSet:
    """The policy's rules and a request's."""
    if not rules:
        return policy.rules
    vocabulary, arities = policy.vocabulary, dict(policy.vocabulary.arities)

    def predicate(name: str, arity: int) -> str:
        if arities.setdefault(vocabulary.predicate(name), arity) != arity:
            raise TextError(f"{name!r} has another number of arguments elsewhere")
        return _own_predicate(policy, name)

    def read(rule: Rule) -> Inference:
        premises = [read_pattern(premise, predicate) for premise in rule.premises]
        return make_rule(rule.rule_id, premises, read_pattern(rule.conclusion, predicate), None)

    try:
        joined = RuleSet([*policy.rules.rules, *map(read, rules)])
        for rule in joined.rules if vocabulary.signed else ():
            rule.check_unsigned(vocabulary)
        for rule in joined.rules if vocabulary.case_sensitive else ():
            joined.check_spellings(rule, vocabulary)
    except TextError as error:
        raise InvalidInputError(f"world_state.rules: {_with_hint(error)}") from None
    if joined.exact_places(vocabulary) != vocabulary.exact_places:
        raise InvalidInputError("a rule over a case-sensitive predicate belongs in the policy")
    return joined


def _own_predicate(policy: Policy, name: str) -> str:
    """What a file that may only narrow supplies must satisfy nobody else's condition or rule."""
    if (predicate := policy.vocabulary.predicate(name)) in policy.confined:
        raise TextError(f"the claim {name!r} belongs to a file with `grants: false`")
    return predicate


def _with_hint(error: TextError) -> str:
    return f"{error.message} ({error.hint})" if error.hint else error.message
