import subprocess
import sys
from decimal import Decimal

import pytest

from tests.providers.servers import verified
from worldstate_providers import Literal, Query, StaticProvider, WorldState

WORLD = {
    "version": "w-1",
    "claims": [
        verified("owns", "Ann", 17),
        verified("owns", "ann", "17", polarity="-"),
        verified("owns", "bob", 17),
        verified("flag", True),
    ],
    "rules": [{"premises": ["owns(A, B)"], "conclusion": "has(A, B)"}],
}


def asking(predicate, *arguments):
    return Query((Literal(predicate=predicate, arguments=arguments),) * 2)


def test_a_standing_world_is_the_same_object_each_time(fetch):
    state = WorldState.model_validate(WORLD)
    assert StaticProvider(state).predicates is None
    assert fetch(StaticProvider(state)) is state
    assert fetch(StaticProvider(WORLD)) == state


@pytest.mark.parametrize("number", [17, "17", Decimal("17.0")])
def test_with_predicates_it_gives_both_polarities_of_just_what_is_asked(fetch, number):
    answer = fetch(StaticProvider(WORLD, ["owns"]), asking("OWNS", "ANN", number))
    assert [claim.polarity for claim in answer.claims] == ["+", "-"]
    assert (answer.version, answer.rules) == ("w-1", ())


def test_a_boolean_is_not_a_number():
    provider = StaticProvider(WORLD, ["flag"])
    assert provider.fetch(asking("flag", True)).claims
    assert not provider.fetch(asking("flag", 1)).claims


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match=r"claims\[0\].status: field required"):
        StaticProvider({"claims": [{"predicate": "p"}]})
    with pytest.raises(ValueError, match="list of names"):
        StaticProvider(WORLD, "owns")


def test_importing_the_package_loads_neither_httpx_nor_the_gate():
    code = "import sys, worldstate_providers; print({'httpx2', 'anyio', 'guard'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
