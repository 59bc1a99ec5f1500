% Claims: what verified evidence establishes, where it conflicts, and what is still in doubt.
%
% An Atom is a predicate with its arguments. A Sign is positive or negative.
%
% Reads    asserted(Atom, Sign)                    a verified, fresh claim says so
%          two_values(Atom)                        such claims give it different values
%          doubt(Atom, Why)                        Why is stale, unasked, unavailable, strayed,
%                                                  malformed, unaskable, unsigned, unsound or
%                                                  near_miss
%          instance(Instance, Atom, Sign)          a rule, with its variables filled in, concludes it
%          premise(Instance, Index, Atom, Sign)    that instance's premises, from 0
%          premises(Instance, Count)
%          own(Atom)                               the request's own claims may conflict over it
% Derives  holds(Atom, Sign), may_hold(Atom, Sign), disputed(Atom), in_doubt(Atom, Why),
%          wanted(Atom), finding(conflict, claim(Atom))

#defined asserted/2. #defined two_values/1. #defined doubt/2. #defined own/1.
#defined instance/3. #defined premise/4. #defined premises/2.

% ---- The closure ----

holds(Atom, Sign) :-
    asserted(Atom, Sign).

% Premises are met one after another, which keeps grounding linear.
met(Instance, 0) :-
    instance(Instance, _, _).
met(Instance, Index + 1) :-
    met(Instance, Index),
    premise(Instance, Index, Atom, Sign),
    holds(Atom, Sign).

fired(Instance) :-
    met(Instance, Count),
    premises(Instance, Count).

holds(Atom, Sign) :-
    fired(Instance),
    instance(Instance, Atom, Sign).

% ---- Conflicts ----

conflict(Atom) :-
    holds(Atom, positive),
    holds(Atom, negative).
conflict(Atom) :-
    two_values(Atom).

rests_on(Atom, Premise) :-
    fired(Instance),
    instance(Instance, Atom, _),
    premise(Instance, _, Premise, _).

% Nothing may be read from a conflict, or from what was derived from one.
disputed(Atom) :-
    conflict(Atom).
disputed(Atom) :-
    rests_on(Atom, Premise),
    disputed(Premise).

% To read a derived claim is to read what it was derived from.
consulted(Premise) :-
    consulted(Atom),
    rests_on(Atom, Premise).

% A conflict blocks the calls that read it, and the request that brought it.
finding(conflict, claim(Atom)) :-
    conflict(Atom),
    consulted(Atom).
finding(conflict, claim(Atom)) :-
    conflict(Atom),
    own(Atom).

% ---- Doubt: the closure again, as if every doubtful claim held ----

may_hold(Atom, Sign) :-
    asserted(Atom, Sign).
may_hold(Atom, (positive; negative)) :-
    doubt(Atom, _).

may_meet(Instance, 0) :-
    instance(Instance, _, _).
may_meet(Instance, Index + 1) :-
    may_meet(Instance, Index),
    premise(Instance, Index, Atom, Sign),
    may_hold(Atom, Sign).

may_fire(Instance) :-
    may_meet(Instance, Count),
    premises(Instance, Count).

may_hold(Atom, Sign) :-
    may_fire(Instance),
    instance(Instance, Atom, Sign).

% An atom waits for each premise that keeps one of its rules from firing.
waits_for(Atom, Premise) :-
    may_fire(Instance),
    instance(Instance, Atom, _),
    premise(Instance, _, Premise, Sign),
    not holds(Premise, Sign).

% Doubt rises to what would be derived from it.
in_doubt(Atom, Why) :-
    doubt(Atom, Why).
in_doubt(Atom, Why) :-
    waits_for(Atom, Premise),
    in_doubt(Premise, Why).

% The search for a lacking claim goes down to the evidence routes that haven't been asked.
% No service hears of a call that is refused whatever it would say.
sought(Premise) :-
    sought(Atom),
    waits_for(Atom, Premise).

wanted(Atom) :-
    sought(Atom),
    doubt(Atom, unasked),
    not refused.
