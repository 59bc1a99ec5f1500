% The run that spends most. It goes with steps.lp.
%
% Reads    may_spend(Tool, Subject, Value, Level)   the most that an amount of this class can be
%          costs(Tool, Level)                       the most that any of its amounts can be
%          rise(Level, Units)                       from the level below; levels count from 1
% Derives  spends(Step, Level), spent(Level)

#defined may_spend/4. #defined costs/2. #defined rise/2.

% The calls that prepare the way may be made before the window begins.
{ early(Step) } :- busy(Step), windowed(_).
:- early(Step), Step > 1, not early(Step - 1).

% A call that fails gives back what it took.
pays(Step) :-
    counts(Step),
    not early(Step),
    not ends(Step, _, failed).

spends(Step, Level) :-
    pays(Step),
    takes(Step, Tool),
    costs(Tool, Level).
spends(Step, Level) :-
    pays(Step),
    makes(Step, Tool, Call),
    picks(Call, Subject, Value),
    may_spend(Tool, Subject, Value, Level).

% Counting each rise apart lets the solver bound one step at a time.
spends(Step, Level - 1) :-
    spends(Step, Level),
    Level > 1.

spent(Level) :- spends(_, Level).

#minimize {
    Units@2, Step, Level : step(Step), rise(Level, Units), not spends(Step, Level);
    1@1, Step : busy(Step);
    1@1, Step, early : early(Step)
}.

#show spends/2.
