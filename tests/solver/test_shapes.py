from tests.solver.mutants import PROGRAMS, mutants, pinned, shown


def test_the_rules_answer_each_pinned_shape_as_before():
    program, shapes = "\n".join(PROGRAMS.values()), pinned()
    assert len(shapes) > 50
    for facts, expected in shapes:
        assert shown(program, facts) == expected, facts


def test_a_rule_left_out_is_noticed():
    name = "outcome.lp: decision(allow) :- reason(allowed).  =>  nothing"
    program = next(program for each, program in mutants() if each == name)
    assert any(shown(program, facts) != expected for facts, expected in pinned())
