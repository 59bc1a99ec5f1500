% Every small shape that measuring could give, as `given(Fact)`.

node(0..3). atom(0..2). number(0..1). sign(positive; negative). truth(true; false).

% ---- Faults and scope ----

{ given(fault(0, (gate_error; cancelled; invalid_input; limit_reached; evidence_unavailable)));
  given(fault(1, (gate_error; limit_reached))) }.
:- given(fault(Fault, Code)), given(fault(Fault, Other)), Code < Other.
{ given(call) }.
:- not given(call), given(Fact), not faulty(Fact).
:- not given(call), not given(fault(_, _)).
faulty(fault(Fault, Code)) :- given(fault(Fault, Code)).

{ given(agent_known); given(seal_required) }.
:- given(seal_required), not given(agent_known).
{ given(entry(Entry)) : given(agent_known); given(seal_entry(Seal, Entry)) : given(seal_narrows(Seal)) } 1 :-
    number(Entry).
entry(Entry) :- given(entry(Entry)).
entry(Entry) :- given(seal_entry(_, Entry)).
{ given(action(Entry, (allow; ask; deny))) } 1 :- entry(Entry).
{ given(has_granting_globs(Entry)); given(matches(Entry, deny)) } :- entry(Entry).
{ given(matches(Entry, (allow; ask; ask_loosely))) } :- given(has_granting_globs(Entry)).
{ given(constraint(Constraint)) } :- number(Constraint), entry(_).
{ given(kept(Constraint)); given(broke(Constraint, 0)) } 1 :- given(constraint(Constraint)).
{ given(seal_constraint(Constraint)) } :- given(constraint(Constraint)), given(seal_entry(_, _)).

% ---- Seals and approvals ----

{ given(session_seal(Seal)) : number(Seal) } 1.
given(seal_parent(1, 0)) :- given(session_seal(1)).
seal(0..Last) :- given(session_seal(Last)).
{ given(seal_sound(Seal)); given(seal_narrows(Seal)) } :- seal(Seal).

{ given(approval((first_use; repeated))) } 1.
{ given(shown_entry(Entry)); given(needs_role(Entry)) } :- entry(Entry), given(approval(_)).
{ given(role_held(Entry)) } :- given(needs_role(Entry)).
{ given(shown_condition(Node)) } :- given(condition(Node, _)), given(approval(_)).
{ given(needs_user(Entry)) } :- given(entry(Entry)).
{ given(user_confirmed) } :- given(approval(_)).
{ given(condition_needs_role(Node)) } :- given(condition(Node, ask_if)), given(approval(_)).
{ given(condition_role_held(Node)) } :- given(condition_needs_role(Node)).
{ given(rejected) } :- given(call), not given(approval(_)).

% ---- Conditions ----

{ given(condition(Node, (precondition; forbid_if; ask_if; budget; soft_budget))) } 1 :-
    node(Node), entry(_).
{ given(seal_condition(Node)) } :- given(condition(Node, _)), given(seal_entry(_, _)).
used(Node) :- given(condition(Node, _)).
used(Child) :- child(_, Child).
:- child(_, Node), given(condition(Node, _)).
child(Node, Child) :- given(negation(Node, Child)).
child(Node, Child) :- given(part(Node, _, Child)).
child(Node, (Test; Then; Else)) :- given(choice(Node, Test, Then, Else)).

{ is(Node, (known; unknown; claim; negation; junction; choice; vouching; label)) } = 1 :- used(Node).
:- given(condition(Node, (budget; soft_budget))), not is(Node, known), not is(Node, unknown).
{ given(measured(Node, Truth)) : truth(Truth) } = 1 :- is(Node, known).
1 { given(gap(Node, invalid_input)); given(lacks(Node, Atom)) : given(reads(Node, Atom)) } :-
    is(Node, unknown).
{ given(reads(Node, Atom)) : atom(Atom); given(recalls(Node, 0)) } :-
    is(Node, (known; unknown; claim; junction; vouching; label)).
{ given(claim(Node, Atom)) : atom(Atom) } = 1 :- is(Node, claim).
{ given(absence_counts(Node)) } :- is(Node, claim).
{ given(negation(Node, Child)) : node(Child), Child > Node } = 1 :- is(Node, negation).
{ given(junction(Node, Truth)) : truth(Truth) } = 1 :- is(Node, junction).
{ given(parts(Node, 0..2)) } = 1 :- is(Node, junction).
{ given(part(Node, Index, Child)) : node(Child), Child > Node } = 1 :-
    given(parts(Node, Count)), Index = 0..Count - 1.
given(choice(Node, Node + 1, Node + 2, Node + 3)) :- is(Node, choice), node(Node + 3).
:- is(Node, choice), not node(Node + 3).

{ given(vouches(Node, (from_goal; trusted))) } = 1 :- is(Node, vouching).
{ given(traces(Node, Value)) : number(Value) } :- is(Node, vouching).
{ given(in_goal(Value)); given(returned(Value)) } 1 :- given(traces(_, Value)).
{ given(passed_first(Value)) } :- given(returned(Value)).
given(asks_label(Node)) :- is(Node, label).
{ given(marked(Node, session)); given(marked(Node, 0)) } 1 :- is(Node, label).

% ---- Observation ----

tag(observed; stand_in; fallback).
{ given(enforce_all); given(agent_tag(observed)) } :- given(call).
{ given(only_narrows(Entry)); given(entry_tag(Entry, Tag)) : tag(Tag) } :- given(entry(Entry)).
{ given(roles_tag(Entry, observed)) } :- given(needs_role(Entry)).
{ given(constraint_tag(Constraint, observed)) } :- given(constraint(Constraint)).
{ given(condition_tag(Node, observed)) } :- given(condition(Node, _)).
{ given(fault_tag(Fault, observed)) } :- given(fault(Fault, _)).

% ---- Claims ----

{ given(own(Atom)) : atom(Atom) }.
met(Atom) :- given((own(Atom); reads(_, Atom); claim(_, Atom); premise(_, _, Atom, _))).
{ given(asserted(Atom, Sign)) : sign(Sign); given(two_values(Atom)) } :- met(Atom).
:- given(two_values(Atom)), not given(asserted(Atom, positive)).
{ given(doubt(Atom, (stale; unasked; unavailable))) } :- met(Atom), not given(asserted(Atom, _)).
{ given(instance(Instance, Atom, Sign)) : met(Atom), sign(Sign) } 1 :- number(Instance).
{ given(premises(Instance, 1..2)) } = 1 :- given(instance(Instance, _, _)).
{ given(premise(Instance, Index, Atom, Sign)) : atom(Atom), sign(Sign) } = 1 :-
    given(premises(Instance, Count)), Index = 0..Count - 1.

#show given/1.
