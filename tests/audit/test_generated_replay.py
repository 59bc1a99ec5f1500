"""Whatever the gate decides on a generated policy, the log alone is enough to decide again."""

import tempfile

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from guard import Guard
from guard.cli import main
from tests.oracle.compare_sessions import Story
from tests.oracle.generate import ARITIES, examples, scenarios, worlds
from worldstate_providers import CallableProvider


def replay(policy, requests, providers=()):
    with tempfile.TemporaryDirectory() as folder:
        store = f"sqlite:///{folder}/guard.db?synchronous=normal"
        with Guard(policy, store=store, providers=providers) as gate:
            for request in requests:
                gate.ask(request)
        result = CliRunner().invoke(main, ["audit", "replay", "--store", store])
    assert result.exit_code == 0, result.output
    assert f"OK: {len(requests)} decision" in result.stdout


@examples(10)
@given(st.one_of(scenarios(), worlds()))
def test_generated_decisions_replay(scenario):
    policy, requests, _ = scenario
    replay(policy, requests)


@examples(10)
@given(worlds(), st.sets(st.sampled_from(sorted(ARITIES)), min_size=1))
def test_so_do_those_whose_claims_come_from_a_route(scenario, routed):
    policy, requests, _ = scenario
    known = policy.get("world_state", {}).get("claims", [])
    known = [*known, *(claim for request in requests for claim in request.get("claims", ()))]
    policy = {**policy, "world_state": {"claims": known[::4]}}
    replay(policy, requests, [CallableProvider(lambda query: known, routed)])


@pytest.mark.parametrize("seed", range(3))
def test_so_do_days_of_sessions_budgets_and_approvals(audit, tmp_path, seed):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    assert list(Story(seed, store).play(150))
    for command in (["replay"], ["verify", "--proofs"]):
        result = audit(*command, "--store", store)
        assert result.exit_code == 0, result.output
