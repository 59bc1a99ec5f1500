% Whether a condition can matter: world 1 is world 0 less one condition.
%
% Derives  dropped(Condition), matters(Condition), passable

in_play(0).

{ dropped(Condition) : condition(0, Condition, _) } 1.

condition(1, Condition, Kind) :-
    condition(0, Condition, Kind),
    not dropped(Condition).

differs :-
    decision(0, Decision),
    not decision(1, Decision).
differs :-
    asks_person(0),
    not asks_person(1).
differs :-
    asks_person(1),
    not asks_person(0).

matters(Condition) :-
    dropped(Condition),
    differs.

% The call can run, if need be with an approval.
passable :- allows(0).
passable :- asks_person(0).
