% Explanations, solved only when a proof is asked for.
%
% because(Conclusion, Rule, Premise): the premises under one Rule together give the Conclusion.
% Where a conclusion has several rules, any one that doesn't lean on the conclusion itself will do.
% A premise that nothing explains is an input or a measurement.

#show because/3.

% ---- The outcome ----

because(decision(Decision), gravest_finding, finding(Code, Subject)) :-
    decision(Decision),
    enforced(Code, Subject).

because(decision(allow), all_clear, verdict(Entry, Verdict)) :-
    decision(allow),
    verdict(Entry, Verdict),
    not ignored(entry(Entry)).
because(decision(allow), all_clear, kept(Constraint)) :-
    decision(allow),
    kept(Constraint),
    not ignored(constraint(Constraint)).
because(decision(allow), all_clear, cleared(Condition)) :-
    decision(allow),
    condition(Condition, _),
    not ignored(condition(Condition)).
because(decision(allow), all_clear, only_observed(Subject)) :-
    decision(allow),
    tagged(Subject, observed),
    not enforce_all.

because(finding(Code, fault(Fault)), fault, fault(Fault, Code)) :-
    fault(Fault, Code).

% ---- Scope ----

because(finding(unknown_agent, agent), known_agents_only, no_agent) :-
    finding(unknown_agent, agent).

because(finding(unknown_tool, tool), deny_by_default, no_verdict) :-
    finding(unknown_tool, tool).

because(finding(out_of_scope, entry(Entry)), fence, unmatched(Entry)) :-
    finding(out_of_scope, entry(Entry)).

for_confirmation(approval_required, Entry) :-
    needs_user(Entry),
    not verdict(Entry, ask).

because(finding(Code, entry(Entry)), entry_verdict, verdict(Entry, Verdict)) :-
    finding(Code, entry(Entry)),
    verdict(Entry, Verdict),
    not for_confirmation(Code, Entry).

because(finding(Code, violation(Constraint, Rule)), constraint, broke(Constraint, Rule)) :-
    finding(Code, violation(Constraint, Rule)).

because(verdict(Entry, Verdict), first_glob, matches(Entry, Verdict)) :-
    glob_verdict(Entry, Verdict),
    matches(Entry, Verdict).
because(verdict(Entry, ask), first_glob, matches(Entry, ask_loosely)) :-
    glob_verdict(Entry, ask),
    not matches(Entry, ask).
because(verdict(Entry, Verdict), action, action(Entry, Verdict)) :-
    action(Entry, Verdict),
    not glob_verdict(Entry, _).

% ---- Conditions ----

because(cleared(Condition), Kind, truth(Condition, Truth)) :-
    condition(Condition, Kind),
    truth(Condition, Truth).

because(finding(Code, condition(Condition)), Kind, truth(Condition, Truth)) :-
    finding(Code, condition(Condition)),
    condition(Condition, Kind),
    truth(Condition, Truth).

because(finding(Code, condition(Condition)), unknown_never_allows, unknown(Condition)) :-
    finding(Code, condition(Condition)),
    open(Condition, Condition).

because(truth(Node, Truth), verified, holds(Atom, Sign)) :-
    claim(Node, Atom),
    truth(Node, Truth),
    says(Sign, Truth),
    holds(Atom, Sign).

because(truth(Node, false), absence, unasserted(Atom)) :-
    absent(Node),
    claim(Node, Atom),
    not holds(Atom, negative).

because(truth(Node, Truth), negation, truth(Operand, Other)) :-
    negation(Node, Operand),
    truth(Operand, Other),
    opposite(Other, Truth).

because(truth(Node, Truth), one_settles, truth(Operand, Truth)) :-
    junction(Node, Neutral),
    part(Node, _, Operand),
    truth(Operand, Truth),
    Truth != Neutral.

because(truth(Node, Neutral), all_agree, truth(Operand, Neutral)) :-
    junction(Node, Neutral),
    truth(Node, Neutral),
    part(Node, _, Operand).

because(truth(Node, Truth), choice, truth(Operand, Its)) :-
    choice(Node, _, _, _),
    truth(Node, Truth),
    depends_on(Node, Operand),
    truth(Operand, Its).

% A measurement, or a junction over no items, rests on the claims that it read.
leaf(Node) :- measured(Node, _).
leaf(Node) :- parts(Node, 0).

because(truth(Node, Truth), measured, holds(Atom, Sign)) :-
    leaf(Node),
    truth(Node, Truth),
    reads(Node, Atom),
    holds(Atom, Sign).

because(unknown(Node), unknown, unknown(Operand)) :-
    open(Condition, Node),
    depends_on(Node, Operand),
    open(Condition, Operand).
because(unknown(Node), unknown, lacking(Atom)) :-
    missing(_, Node, Atom).
because(unknown(Node), unknown, gap(Node, Code)) :-
    gap(Node, Code).
because(unknown(Node), unknown, disputed(Atom)) :-
    reads(Node, Atom),
    disputed(Atom).

% ---- Claims ----

% An asserted claim is an input, and needs no rule.
because(holds(Atom, Sign), rule(Instance), holds(Premise, Its)) :-
    fired(Instance),
    instance(Instance, Atom, Sign),
    premise(Instance, _, Premise, Its),
    not asserted(Atom, Sign).

because(lacking(Atom), waiting(Premise), lacking(Premise)) :-
    waits_for(Atom, Premise),
    not doubt(Atom, _).

because(finding(conflict, claim(Atom)), conflict, disputed(Atom)) :-
    finding(conflict, claim(Atom)).

because(disputed(Atom), contradiction, holds(Atom, Sign)) :-
    conflict(Atom),
    holds(Atom, Sign).
because(disputed(Atom), contradiction, two_values(Atom)) :-
    two_values(Atom).

because(disputed(Atom), derived_from(Premise), disputed(Premise)) :-
    rests_on(Atom, Premise),
    disputed(Premise),
    not conflict(Atom).
