"""The bodies of `decide` and `verify_action`, read into a case."""

import typing
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, StrictBool, ValidationError

from guard._errors import InvalidInputError, LimitError, TextError
from guard._limits import Limits
from guard._validation import complaints
from guard.claims.index import ClaimIndex
from guard.claims.rules import Inference, RuleSet, make_rule, read_pattern
from guard.claims.world import World
from guard.engine.case import Call, Case
from guard.policy.load import literal_node
from guard.policy.model import Condition, ConditionKind, Policy
from worldstate_providers import Claim, Rule, WorldState
from worldstate_providers.claims import Exact, Instant, Label, Name, Strict, TextOrLiteral
from worldstate_providers.exact import Copier, TooLargeError

BodyT = TypeVar("BodyT", bound=BaseModel)

DEFAULT_AGENT = "default"


class _Request(Strict):
    case_id: (
        Annotated[str, Field(strict=True, max_length=512)]
        | Annotated[int, Field(strict=True)]
        | None
    ) = None
    """The host's own label. It is echoed, and changes nothing."""
    agent_id: Label | None = None
    user: Label | None = None
    now: Instant | None = None
    """The time to decide at. By default, the gate's clock."""
    response_mode: typing.Literal["compact", "full"] = "compact"
    auto_repair: StrictBool = True
    """Whether evidence routes may be asked for what is missing."""


class DecideRequest(_Request):
    tool: Name
    arguments: Exact = None
    args_text: Exact = None
    """Short for `arguments: {text: ...}`."""
    claims: tuple[Claim, ...] | None = None
    call_id: Label | None = None
    dry_run: StrictBool = False
    cancelled: StrictBool = False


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
    cancelled: StrictBool = False


def read_body(model: type[BodyT], body: object, limits: Limits) -> BodyT:
    # The body's own braces are its first level.
    allowance = Copier(limits.request_bytes, limits.request_depth - 1)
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


def read_case(request: DecideRequest | VerifyRequest, policy: Policy, limits: Limits) -> Case:
    rules, conditions = policy.rules, ()
    if isinstance(request, DecideRequest):
        tool, arguments, claims = request.tool, request.arguments, request.claims
        if request.args_text is not None:
            if arguments is not None or type(request.args_text) is not str:
                raise InvalidInputError("args_text is text, and takes the place of arguments")
            arguments = {"text": request.args_text}
    else:
        action, state = request.action, request.world_state or WorldState()
        tool, arguments, claims = action.tool, action.arguments, state.claims
        rules, conditions = with_rules(policy, state.rules), own_conditions(policy, action)  # type: ignore[assignment]
    if arguments is not None and type(arguments) is not dict:
        raise InvalidInputError("arguments: expected a mapping of names to values")
    agent_id, tool = request.agent_id or DEFAULT_AGENT, policy.tool_aliases.get(tool, tool)
    layers = [policy.standing] if policy.standing.by_atom else []
    if claims:
        layers.append(ClaimIndex(claims, policy.vocabulary, "request"))
    world = World(policy.vocabulary, rules, layers, request.now or datetime.now(UTC))
    return Case(
        policy, limits, Call(agent_id, tool, arguments or {}, request.user, conditions), world
    )


def own_conditions(policy: Policy, action: Action) -> tuple[Condition, ...]:
    def read(kind: ConditionKind, literals: tuple[Any, ...]) -> Iterator[Condition]:
        for literal in literals:
            try:
                pattern = read_pattern(literal, lambda name, _: policy.vocabulary.predicate(name))
                yield Condition(kind, literal_node(pattern))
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
        return vocabulary.predicate(name)

    def read(rule: Rule) -> Inference:
        premises = [read_pattern(premise, predicate) for premise in rule.premises]
        return make_rule(rule.rule_id, premises, read_pattern(rule.conclusion, predicate), None)

    try:
        joined = RuleSet([*policy.rules.rules, *map(read, rules)])
    except TextError as error:
        raise InvalidInputError(f"world_state.rules: {_with_hint(error)}") from None
    if joined.exact_places(vocabulary) != vocabulary.exact_places:
        raise InvalidInputError("a rule over a case-sensitive predicate belongs in the policy")
    return joined


def _with_hint(error: TextError) -> str:
    return f"{error.message} ({error.hint})" if error.hint else error.message
