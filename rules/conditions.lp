% Conditions: each one's truth in Kleene's logic, and the findings that follow.
%
% A condition is a tree of Nodes and is named by its root. A node with no truth/2 is unknown.
%
% Reads    condition(Node, Kind)           Kind is precondition, forbid_if, ask_if, or, for
%                                          "this amount fits that pot", budget or soft_budget
%          seal_condition(Node)            a seal set it
%          measured(Node, Truth)           a comparison came out true or false
%          gap(Node, Code)                 it couldn't be made, for this reason
%          lacks(Node, Atom)               it couldn't be made without this claim
%          reads(Node, Atom)               it read this claim
%          recalls(Node, Lookup)           it read this from the store; only proofs use that
%          claim(Node, Atom)               the node is a yes/no claim
%          absence_counts(Node)            it stands in forbid_if or ask_if, under no `not`
%          negation(Node, Operand)
%          junction(Node, Neutral)         `and` and `all` have true, `or` and `any` have false
%          part(Node, Index, Operand)      a junction's operands, from 0
%          parts(Node, Count)
%          choice(Node, Test, Then, Else)
% Derives  truth(Node, Truth), stands(Condition, Truth), missing(Condition, Node, Atom),
%          cause(Condition, Node), asks_approval(Subject), unmet, finding(Code, condition(Condition))

#defined condition/2. #defined measured/2. #defined gap/2. #defined lacks/2. #defined reads/2.
#defined claim/2. #defined absence_counts/1. #defined negation/2. #defined junction/2.
#defined part/3. #defined parts/2. #defined choice/4. #defined seal_condition/1.

opposite(true, false; false, true).
says(positive, true; negative, false).

% ---- Leaves ----

reads(Node, Atom) :-
    claim(Node, Atom).

consulted(Atom) :-
    reads(_, Atom).

% A node that read a conflict has no truth.
reads_conflict(Node) :-
    reads(Node, Atom),
    disputed(Atom).

truth(Node, Truth) :-
    evaluates_to(Node, Truth),
    not reads_conflict(Node).

evaluates_to(Node, Truth) :-
    measured(Node, Truth).

evaluates_to(Node, Truth) :-
    claim(Node, Atom),
    holds(Atom, Sign),
    says(Sign, Truth).

% A prohibition doesn't fire on a claim that nobody makes, unless there is reason for doubt.
absent(Node) :-
    claim(Node, Atom),
    absence_counts(Node),
    not may_hold(Atom, positive).

evaluates_to(Node, false) :-
    absent(Node).

% ---- Connectives ----

evaluates_to(Node, Truth) :-
    negation(Node, Operand),
    truth(Operand, Other),
    opposite(Other, Truth).

% One false operand settles an `and`, and one true operand an `or`...
evaluates_to(Node, Truth) :-
    junction(Node, Neutral),
    part(Node, _, Operand),
    truth(Operand, Truth),
    Truth != Neutral.

% ...otherwise every operand must be known. As one rule, these two ground in quadratic time.
agrees(Node, Index) :-
    junction(Node, Neutral),
    part(Node, Index, Operand),
    truth(Operand, Neutral).

agreed(Node, 0) :-
    junction(Node, _).
agreed(Node, Index + 1) :-
    agreed(Node, Index),
    agrees(Node, Index).

evaluates_to(Node, Neutral) :-
    junction(Node, Neutral),
    agreed(Node, Count),
    parts(Node, Count).

chosen(Node, Then) :-
    choice(Node, Test, Then, _),
    truth(Test, true).
chosen(Node, Else) :-
    choice(Node, Test, _, Else),
    truth(Test, false).

evaluates_to(Node, Truth) :-
    chosen(Node, Branch),
    truth(Branch, Truth).

% ---- Why a condition is unknown ----

depends_on(Node, Operand) :- negation(Node, Operand).
depends_on(Node, Operand) :- part(Node, _, Operand).
depends_on(Node, Test) :- choice(Node, Test, _, _).
depends_on(Node, Branch) :- chosen(Node, Branch).

% Only the unknown nodes that keep the whole condition unknown matter.
% For a node that read a conflict, that conflict is the whole reason.
open(Condition, Condition) :-
    condition(Condition, _),
    not truth(Condition, _).
open(Condition, Operand) :-
    open(Condition, Node),
    not reads_conflict(Node),
    depends_on(Node, Operand),
    not truth(Operand, _).

lacks(Node, Atom) :-
    claim(Node, Atom),
    not evaluates_to(Node, _).

missing(Condition, Node, Atom) :-
    open(Condition, Node),
    lacks(Node, Atom),
    not reads_conflict(Node).

sought(Atom) :-
    missing(_, _, Atom).

finding(Code, condition(Condition)) :-
    open(Condition, Node),
    gap(Node, Code),
    not reads_conflict(Node).

finding(evidence_unavailable, condition(Condition)) :-
    missing(Condition, _, Atom),
    in_doubt(Atom, unavailable).

finding(precondition_not_verified, condition(Condition)) :-
    missing(Condition, _, Atom),
    not in_doubt(Atom, unavailable).

% ---- What a known condition means ----

stands(Condition, Truth) :-
    condition(Condition, _),
    truth(Condition, Truth).

objects(precondition, false, precondition_contradicted).
objects(forbid_if, true, forbidden).
objects(budget, false, budget_exceeded).

objection(Condition, Code) :-
    condition(Condition, Kind),
    stands(Condition, Truth),
    objects(Kind, Truth, Code).

finding(Code, condition(Condition)) :-
    objection(Condition, Code),
    not seal_condition(Condition).
finding(outside_seal, condition(Condition)) :-
    objection(Condition, _),
    seal_condition(Condition).

asks_approval(condition(Condition)) :-
    condition(Condition, ask_if),
    stands(Condition, true),
    not ignored(condition(Condition)).
asks_approval(condition(Condition)) :-
    condition(Condition, soft_budget),
    stands(Condition, false),
    not ignored(condition(Condition)).

% The nodes that made a condition object, or ask. Its finding quotes their values.
cause(Condition, Condition) :-
    objection(Condition, _).
cause(Condition, Condition) :-
    asks_approval(condition(Condition)).
cause(Condition, Operand) :-
    cause(Condition, Node),
    depends_on(Node, Operand),
    not junction(Node, _).
cause(Condition, Operand) :-
    cause(Condition, Node),
    part(Node, _, Operand),
    truth(Node, Truth),
    truth(Operand, Truth).

% An unknown condition never lets a call through, whether or not a finding explains it.
unmet :-
    open(Condition, Condition),
    not ignored(condition(Condition)).
