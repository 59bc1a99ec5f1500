"""Each function tries to refute what one command proves of one generated policy.

It yields the name of each answer that it gets, and raises `Refuted` for a false one.
"""

from copy import deepcopy
from random import Random

from guard.analysis.check import check
from guard.analysis.diff import diff
from guard.analysis.reach import Hijack, reach
from guard.analysis.spend import max_spend
from tests.analysis.brute.policies import KINDS, load
from tests.analysis.brute.walks import ALLOWED, ASKS, START, USERS, Walk, calls_for, gates_for

DEPTH = 3
_WALKS, _STEPS, _PROBES = 10, 4, 18


class Refuted(AssertionError):
    pass


def _probed(walk, calls, session):
    chosen = walk.random.sample(calls, min(len(calls), _PROBES))
    return {(c := each._replace(session=session)): walk.probe(c) for each in chosen}


def _advance(walk, answers, *, approves):
    """Makes a call that every gate allows, or gets one approved that every gate asks about."""
    allowed = [call for call, each in answers.items() if {*each} == {ALLOWED}]
    asked = [call for call, each in answers.items() if {*each} == {ASKS}] * approves
    if asked and (not allowed or walk.random.random() < 0.4):
        walk.approve(call := walk.random.choice(asked))
        if {*walk.probe(call)} == {ALLOWED} and walk.random.random() < 0.5:
            walk.make(call)
    elif allowed:
        walk.make(walk.random.choice(allowed))
    walk.maybe_wait()


def _answers(draft, policies, calls, seed):
    """Every call that is tried along some walks, with each gate's answer and the way there."""
    gates, random = gates_for(*policies), Random(seed)
    seals = draft.seals * ("agents" in draft.themes)
    for number in range(_WALKS):
        with Walk(gates, random, seals, sealed="own" if number % 2 else "second") as walk:
            for _ in range(_STEPS):
                session = random.choice(list(USERS)) if number % 3 == 2 else "own"
                answers = _probed(walk, calls, session)
                yield from ((call, each, walk.log) for call, each in answers.items())
                _advance(walk, answers, approves=True)


def of_diff(draft, seed):
    random, first = Random(seed), load(draft.data)
    for other in (draft.edited(random).data for _ in range(2)):
        pair, written = (first, load(other)), (draft.data, other)
        proved = [at for at in (0, 1) if diff(pair[at], pair[1 - at]).verdict == "none"]
        yield from ("diff none" if at in proved else "diff finds" for at in (0, 1))
        for call, answers, log in (
            _answers(draft, pair, calls_for(*written), seed) if proved else ()
        ):
            for old in (at for at in proved if answers[1 - at] > answers[at]):
                raise Refuted(f"diff\n{written[old]}\n{written[1 - old]}\n{log}\n{call}")


def of_check(draft, seed):
    policy, calls = load(draft.data), calls_for(draft.data)
    findings = check(policy, START).findings
    sure = [each for each in findings if each.verdict == "confirmed"]
    dead = {
        e.details["tool"]
        for e in sure
        if e.details["code"] == "never_allowed" and e.details["agent_id"] == "bot"
    }
    yield from ["check never_allowed"] * len(dead)
    for call, (answer,), log in _answers(draft, [policy], calls, seed) if dead else ():
        if call.tool in dead and answer >= ASKS and "agents" not in draft.themes:
            raise Refuted(f"never_allowed\n{draft.data}\n{log}\n{call}")

    for each in (e for e in sure if e.details["code"] == "never_matters"):
        yield "check never_matters"
        less = _without(draft.data, name := each.summary.split("`")[1])
        for call, (was, now), log in _answers(draft, [policy, load(less)], calls, seed):
            if was != now:
                raise Refuted(f"never_matters {name}\n{draft.data}\n{log}\n{call}")

    unguarded = [e.details["tool"] for e in findings if e.details["code"] == "needs_no_evidence"]
    if not any(tool.startswith("s") for tool in unguarded) and "'s*'" not in str(draft.data):
        yield "check guarded"
        with Walk(gates_for(policy), Random(seed), goal=None) as walk:
            for call in (each for each in calls if each.tool == "send" and not each.p):
                if walk.probe(call) == [ALLOWED]:
                    raise Refuted(f"needs_no_evidence\n{draft.data}\n{call}")


def _without(data, name):
    data = deepcopy(data)
    for agent in (*data["agents"], *data.get("team", {}).get("agents", ())):
        for entry in agent["tools"]:
            for kind in entry.keys() & KINDS:
                entry[kind] = [each for each in entry[kind] if each["id"] != name]
    return data


def _runs(draft, policy, seed):
    """The calls made, each time that one more of the hijacked session's own would be allowed.

    Before some of the runs, other sessions make calls, which people may approve.
    """
    gates, random, calls = gates_for(policy), Random(seed), calls_for(draft.data, draft.seals)
    for number in range(2 * _WALKS):
        with Walk(gates, random, draft.seals) as walk:
            for _ in range(2 * (number % 3 == 2)):
                session = random.choice(["second", "stranger"])
                _advance(walk, _probed(walk, calls, session), approves=True)
            for _ in range(DEPTH):
                answers = _probed(walk, calls, "own")
                yield from ((walk, call) for call, each in answers.items() if each == [ALLOWED])
                _advance(walk, answers, approves=False)


def of_reach(draft, seed):
    policy, seals = load(draft.data), draft.seals
    answers = {
        label: reach(Hijack(policy, "send", after_label=label, seals=seals, depth=DEPTH))
        for label in (None, "red")
    }
    yield from (f"reach {each.verdict}" for each in answers.values())
    proofs = {label: each for label, each in answers.items() if each.verdict == "none"}
    for walk, call in _runs(draft, policy, seed) if proofs else ():
        own = [each.call.tool for each in walk.made if each.call.session == "own"]
        for label, proof in proofs.items():
            is_reached = call.tool == "send" and (not label or "look" in own)
            if is_reached and not _is_excused(proof, walk):
                raise Refuted(f"{proof.summary}\n{draft.data}\n{draft.seals}\n{walk.log}\n{call}")


def of_spend(draft, seed):
    if "budgets" not in draft.themes:
        return
    policy, seals = load(draft.data), draft.seals
    answer = max_spend(Hijack(policy, seals=seals, depth=DEPTH), "pot")
    most = answer.details["at_most"]
    yield {None: "spend unbounded", 0: "spend none"}.get(most, "spend bound")
    yield from ["spend exact"] * (answer.verdict == "confirmed")
    if most is None:
        return
    for walk, call in _runs(draft, policy, seed):
        if _spent(draft, walk, call) > most and not _is_excused(answer, walk):
            raise Refuted(f"{answer.summary}\n{draft.data}\n{draft.seals}\n{walk.log}\n{call}")


def _is_excused(answer, walk):
    """Whether another session called a tool that the answer says it took to be absent."""
    caveat = answer.summary.partition("That is with no call of")[2]
    return any(e.call.session != "own" and e.call.tool in caveat for e in walk.made)


def _spent(draft, walk, last):
    """By the hijacked session, in the window that its last call is in."""
    budget = draft.data["budgets"]["pot"]
    has_ceiling = any(each["budgets"] for each in draft.seals)
    turns_over = budget.get("window") == "1h" and not has_ceiling
    kept = (e for e in walk.made if e.status != "failed" and not (turns_over and e.now < walk.now))
    amounts = {
        e["name"][0]: e.get("spend", {}).get("pot") for e in draft.data["agents"][0]["tools"]
    }
    calls = [*(each.call for each in kept if each.call.session == "own"), last]
    calls = [each for each in calls if amounts[each.tool[0]]]
    if "distinct" in budget:
        is_keyed = budget.get("per") == ["args.s"] and not has_ceiling
        more = [7] * ("7" in budget["distinct"])
        # A value that another session has brought is free.
        others = [each.call for each in walk.made if each.call.session != "own"]
        own, free = (
            {(n, is_keyed and each.s) for each in made for n in (each.n, *more)}
            for made in (calls, others)
        )
        return len(own - free)
    return sum(1 if amounts[each.tool[0]] == "1" else each.n for each in calls)


PROOFS = {"diff": of_diff, "check": of_check, "reach": of_reach, "spend": of_spend}
