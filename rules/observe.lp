% Observation: the parts of a policy that are measured like any other, but stop no call.
%
% A call that meets such a part is solved twice: as it is, for the answer, and with `enforce_all`,
% for the verdict that is only reported. A Tag says in which of the two a part is ignored.
%
%          observed     it has `mode: observe`
%          stand_in     it applies only because something else is observed
%          fallback     it is the `default`, or comes with that, beside an observed prohibition
%
% Reads    enforce_all
%          agent_tag(Tag)                   for the lack of any agent or entry that grants the call
%          entry_tag(Entry, Tag)
%          roles_tag(Entry, Tag)            for its `approvers`
%          constraint_tag(Constraint, Tag)
%          condition_tag(Condition, Tag)
%          fault_tag(Fault, Tag)            only observed parts are the worse for it
% Derives  observing, ignored(Subject), enforced(Code, Subject), claims_ignored

#defined enforce_all/0. #defined agent_tag/1. #defined entry_tag/2. #defined roles_tag/2.
#defined constraint_tag/2. #defined condition_tag/2. #defined fault_tag/2.

tagged(caller, Tag) :- agent_tag(Tag).
tagged(entry(Entry), Tag) :- entry_tag(Entry, Tag).
tagged(roles(Entry), Tag) :- roles_tag(Entry, Tag).
tagged(constraint(Constraint), Tag) :- constraint_tag(Constraint, Tag).
tagged(condition(Condition), Tag) :- condition_tag(Condition, Tag).
tagged(fault(Fault), Tag) :- fault_tag(Fault, Tag).

observing :-
    tagged(_, observed).

% ---- What is ignored ----

lifted(observed) :-
    not enforce_all.
lifted(stand_in) :-
    enforce_all.

% Once it is enforced, a prohibition that speaks of the call takes the place of the `default`.
lifted(fallback) :-
    enforce_all,
    may_grant(Entry),
    verdict(Entry, deny),
    not entry_tag(Entry, fallback).

ignored(Subject) :-
    tagged(Subject, Tag),
    lifted(Tag).

% ---- Conflicts count only where something enforced reads them ----

% Conditions share the nodes of a `define`, so it takes only one to enforce a node.
enforced_node(Condition) :-
    observing,
    condition(Condition, _),
    not ignored(condition(Condition)).
enforced_node(Operand) :- enforced_node(Node), negation(Node, Operand).
enforced_node(Operand) :- enforced_node(Node), part(Node, _, Operand).
enforced_node((Test; Then; Else)) :- enforced_node(Node), choice(Node, Test, Then, Else).

relied_on(Atom) :-
    enforced_node(Node),
    reads(Node, Atom).
relied_on(Premise) :-
    relied_on(Atom),
    rests_on(Atom, Premise).

% A request that contradicts itself is refused whatever reads it, unless its agent is observed.
holds_back(Atom) :-
    relied_on(Atom).
holds_back(Atom) :-
    own(Atom),
    not ignored(caller).

% The answer then doesn't depend on the standing world, even if that can't be fetched.
claims_ignored :-
    observing,
    not relied_on(_).

% ---- The findings that count ----

waived(Code, Subject) :-
    finding(Code, Subject),
    ignored(Subject).
waived(Code, violation(Constraint, Rule)) :-
    finding(Code, violation(Constraint, Rule)),
    ignored(constraint(Constraint)).
waived(conflict, claim(Atom)) :-
    observing,
    conflict(Atom),
    not holds_back(Atom).
waived(unknown_agent, agent; unknown_tool, tool) :-
    ignored(caller).

enforced(Code, Subject) :-
    finding(Code, Subject),
    not waived(Code, Subject).
