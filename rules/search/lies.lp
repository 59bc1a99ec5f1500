% The fewest sources of evidence that must speak for a call, where nobody else says anything.
%
% Reads    speaks_for(Source, Predicate)    the policy would believe this source
%          predicate_of(Atom, Predicate)
%          needs_claim(Leaf, Predicate)     the leaf is unknown without such a claim
%          stands_for(Predicate)            the policy's own claims may hold it
%          rule_gives(Rule, Predicate), rule_needs(Rule, Predicate)
%          needs_more(Leaf, Truth)          only an earlier call, or a goal, makes the leaf come out so
%          may_be_empty(Value)              the call can leave it out, and so needs no origin for it
% Derives  lies(Source), leans

#defined speaks_for/2. #defined predicate_of/2. #defined needs_claim/2. #defined may_be_empty/1.
#defined stands_for/1. #defined rule_gives/2. #defined rule_needs/2. #defined needs_more/2.

in_play(0).

{ lies(Source) } :-
    speaks_for(Source, _).

forged(Predicate) :-
    lies(Source),
    speaks_for(Source, Predicate).
forged(Predicate) :-
    stands_for(Predicate).
forged(Predicate) :-
    rule_gives(Rule, Predicate),
    forged(Premise) : rule_needs(Rule, Premise).

:- host_says(0, Atom, _), predicate_of(Atom, Predicate), not forged(Predicate).
:- outcome(0, Leaf, _), needs_claim(Leaf, Predicate), not forged(Predicate).

% The call rests on more than the agent's word.
leans :- lies(_).
leans :- origin(0, Value, _), not may_be_empty(Value).
leans :- seen(0, _).
leans :- outcome(0, Leaf, Truth), needs_more(Leaf, Truth).

#minimize { 1@1, Source : lies(Source) }.

#show lies/1.
