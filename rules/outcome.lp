% The outcome: the gravest finding gives the reason, and the reason gives the decision.
%
% Reads    fault(Fault, Code)      the request or the gate failed before anything could be judged
%          enforced(Code, Subject) a finding that observe.lp does not waive
%          granted, unmet
% Derives  reason(Code), decision(Decision), refused

#defined fault/2.

% rank(Place, Code, Decision)
rank( 1, conflict,                  deny).
rank( 2, unknown_agent,             deny).
rank( 3, seal_invalid,              deny).
rank( 4, forbidden,                 deny).
rank( 5, unknown_tool,              deny).
rank( 6, out_of_scope,              deny).
rank( 7, outside_seal,              deny).
rank( 8, constraint_violated,       deny).
rank( 9, budget_exceeded,           deny).
rank(10, precondition_contradicted, deny).
rank(11, approval_rejected,         deny).
rank(12, gate_error,                step_up).
rank(13, cancelled,                 step_up).
rank(14, invalid_input,             step_up).
rank(15, limit_reached,             step_up).
rank(16, evidence_unavailable,      step_up).
rank(17, precondition_not_verified, step_up).
rank(18, approval_required,         step_up).

finding(Code, fault(Fault)) :-
    fault(Fault, Code).

found(Place, Code) :-
    enforced(Code, _),
    rank(Place, Code, _).

outranked(Code) :-
    found(Place, Code),
    found(Earlier, _),
    Earlier < Place.

reason(Code) :-
    found(_, Code),
    not outranked(Code).

decision(Decision) :-
    reason(Code),
    rank(_, Code, Decision).

% Silence is not permission: an allow needs a grant, and every check met.
% With no finding and no allow there is no decision, which the gate reports as its own error.
reason(allowed) :-
    granted,
    not unmet,
    not enforced(_, _).

decision(allow) :-
    reason(allowed).

% What no evidence could change: the request is at fault, or its agent, tool, seal or arguments are.
refused :-
    enforced(_, fault(_)).
refused :-
    enforced((unknown_agent; seal_invalid; unknown_tool; out_of_scope; constraint_violated), _).
refused :-
    enforced(forbidden, entry(_)).
refused :-
    enforced(outside_seal, (seal(_); violation(_, _))).

#show decision/1.
#show reason/1.
#show finding(Code, Subject) : enforced(Code, Subject).
#show stands/2.
#show missing/3.
#show wanted/1.
#show refused/0.
#show needs_default/0.
#show observing/0.
#show claims_ignored/0.
#show cause(Condition, Node, Truth) : cause(Condition, Node), truth(Node, Truth).
#show unusable(Condition, Node) : open(Condition, Node), gap(Node, _).
#show derived(Atom, Sign) : fired(Instance), instance(Instance, Atom, Sign).
#show ranked(Place, Code) : found(Place, Code).
