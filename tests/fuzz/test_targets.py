import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_on_its_seeds_whole_and_cut_short(name):
    target, seeds = TARGETS[name]
    assert seeds
    for seed in seeds:
        target(seed)
        target(seed[: len(seed) // 2])
