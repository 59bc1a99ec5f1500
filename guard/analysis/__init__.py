"""Questions about a policy, put to the same programs that enforce it.

`sketch` writes a call's facts with the measurements left open, and `rules/search` lets the solver
choose them. That admits all that a real call can do, and perhaps more, so finding no model is a
proof; `keys` and `drift` account for whatever else differs between two policies. `realize` tries to
turn a model into real calls, steered by `contrast`, and `bench` puts those to the gate.
"""
