% Two decisions of one call: world 0 is the old policy, and world 1 the new.
%
% Reads    may_be_sealed     one of the policies wants a seal, which the session may have
% Derives  lenient, both_pass; runs and asks, of the new policy

#defined may_be_sealed/0.

in_play(0).

{ sealed } :- may_be_sealed.

% The seal narrows nothing: one that did would narrow both worlds alike.
session_seal(World, 0) :- world(World), sealed.
seal_sound(World, 0) :- world(World), sealed.

laxer(step_up, deny; allow, deny; allow, step_up).

lenient :-
    decision(0, Old),
    decision(1, New),
    laxer(New, Old).

% A step-up that a person can now answer is a way through, too.
lenient :-
    asks_person(1),
    decision(0, step_up),
    not asks_person(0).

% The call can run under both, if need be with an approval.
may_run(World) :- allows(World).
may_run(World) :- asks_person(World).
both_pass :- may_run(0), may_run(1).

% A call that now runs says more than one that is now refused less firmly.
#minimize {
    2@1, refused : not allows(1), not asks_person(1);
    1@1, asked : asks_person(1)
}.

% One reason for the old refusal is the easiest to bring about.
#minimize {
    3@0, Condition, stops : objection(0, Condition, _);
    3@0, Condition, stops : asks_approval(0, condition(Condition))
}.

runs :- allows(1).
asks :- asks_person(1).

#show sealed/0.
#show runs/0.
#show asks/0.
