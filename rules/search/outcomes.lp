% A shape's outcomes, left open, so that one grounding serves every call that has its logic.
%
% The solver assumes a call's facts as given(Fact), and all other givens are false. A call with a
% fact that is not offered here is grounded afresh, so this file can cost time but no answer.
%
% Reads    leaf_node(Node)          a measurement or a provenance test
%          atoms(Count), values(Count), lookups(Count)    how many of each a call may have
%          has_globs(Entry), and the deciding programs' other inputs
% Derives  the deciding programs' inputs that say how a measurement came out

#defined leaf_node/1. #defined has_globs/1.

an_atom(0 .. Count - 1) :- atoms(Count).
a_value(0 .. Count - 1) :- values(Count).
a_lookup(0 .. Count - 1) :- lookups(Count).

% ---- Scope ----

#external given(matches(Entry, (deny; ask; ask_loosely; allow))) : has_globs(Entry).
#external given(kept(Constraint); broke(Constraint, 0 .. 1)) : constraint(Constraint).

matches(Entry, Globs) :- given(matches(Entry, Globs)).
kept(Constraint) :- given(kept(Constraint)).
broke(Constraint, Rule) :- given(broke(Constraint, Rule)).

% ---- Conditions ----

#external given(measured(Node, (true; false)); gap(Node, invalid_input)) : leaf_node(Node).
#external given(reads(Node, Atom); lacks(Node, Atom)) : leaf_node(Node), an_atom(Atom).
#external given(recalls(Node, Lookup)) : leaf_node(Node), a_lookup(Lookup).

measured(Node, Truth) :- given(measured(Node, Truth)).
gap(Node, Code) :- given(gap(Node, Code)).
reads(Node, Atom) :- given(reads(Node, Atom)).
lacks(Node, Atom) :- given(lacks(Node, Atom)).
recalls(Node, Lookup) :- given(recalls(Node, Lookup)).

% ---- Claims ----

#external given(asserted(Atom, (positive; negative)); doubt(Atom, (unasked; stale))) : an_atom(Atom).

asserted(Atom, Sign) :- given(asserted(Atom, Sign)).
doubt(Atom, Why) :- given(doubt(Atom, Why)).

% ---- Provenance ----

#external given(traces(Node, Value)) : vouches(Node, _), a_value(Value).
#external given(in_goal(Value); returned(Value); passed_first(Value)) : a_value(Value).

traces(Node, Value) :- given(traces(Node, Value)).
in_goal(Value) :- given(in_goal(Value)).
returned(Value) :- given(returned(Value)).
passed_first(Value) :- given(passed_first(Value)).
