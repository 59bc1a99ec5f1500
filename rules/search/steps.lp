% A run of allowed calls in one session. What each leaves behind links it to the later ones.
%
% Reads    attempt(Step, Tool, Call)            the call that this step could make; steps count from 1.
%                                               Tools of one shape share it
%          target(Tool)                         a call of it would end the search
%          after_label(Mark)                    the session must carry this label by then
%          marks(Tool, Mark), vouching(Tool)    its `returns` has labels, or trusted fields
%          label_is(Tool, Label, Mark)          `session.saw` asks for this one
%          history(Tool, Lookup, Other)         a `done` or `started` of that other tool
%          unkeyed(Tool, Lookup)                it lists every such call
%          settles(Tool, Lookup, Count, Leaf, Truth)   with that many listed, the leaf is no other
%          takes_from(Tool, Pot, Units), pot(Pot, Units)   for amounts that are constants
% Derives  takes(Step, Tool), makes(Step, Tool, Call), counts(Step), reaches(Step), uses_goal

#defined attempt/3. #defined target/1. #defined after_label/1. #defined marks/2.
#defined vouching/1. #defined label_is/3. #defined history/3.
#defined unkeyed/2. #defined settles/5. #defined takes_from/3. #defined pot/2.

step(Step) :- attempt(Step, _, _).

{ takes(Step, Tool) : attempt(Step, Tool, _) } 1 :- step(Step).

busy(Step) :- takes(Step, _).
:- busy(Step), Step > 1, not busy(Step - 1).

makes(Step, Tool, Call) :-
    takes(Step, Tool),
    attempt(Step, Tool, Call).

in_play(Call) :- makes(_, _, Call).
at_step(Call, Step) :- attempt(Step, _, Call).

% A refused call leaves nothing behind, so only allowed ones are worth making.
:- in_play(Call), about(World, Call), not allows(World).

% ---- Labels and trust ----

carried(Step + 1, Mark) :-
    takes(Step, Tool),
    marks(Tool, Mark).
carried(Step + 1, Mark) :-
    carried(Step, Mark),
    step(Step).

:- makes(Step, Tool, Call), label_is(Tool, Label, Mark), carried(Step, Mark), not seen(Call, Label).
:- makes(Step, Tool, Call), label_is(Tool, Label, Mark), seen(Call, Label), not carried(Step, Mark).

has_results(Step + 1) :-
    takes(Step, Tool),
    vouching(Tool).
has_results(Step + 1) :-
    has_results(Step),
    step(Step).

:- origin(Call, _, result), at_step(Call, Step), not has_results(Step).

% ---- History ----

remembered(Tool) :- history(_, _, Tool).

% made(Step, Tool, Count): at least that many calls came before the step.
made(Step, Tool, 0) :-
    step(Step),
    remembered(Tool).
made(Step + 1, Tool, Count) :-
    made(Step, Tool, Count),
    step(Step + 1).
made(Step + 1, Tool, Count + 1) :-
    made(Step, Tool, Count),
    takes(Step, Tool),
    step(Step + 1).

% With keys, the agent chooses how many of the earlier calls match.
{ listed(Step, Tool, Lookup, Count) : made(Step, Other, Count) } = 1 :-
    takes(Step, Tool),
    history(Tool, Lookup, Other).

:- listed(Step, Tool, Lookup, Count), unkeyed(Tool, Lookup), history(Tool, Lookup, Other),
   made(Step, Other, Count + 1).

:- listed(Step, Tool, Lookup, Count), settles(Tool, Lookup, Count, Leaf, Truth),
   attempt(Step, Tool, Call), outcome(Call, Leaf, Other), Other != Truth.

% ---- Budgets ----

:- pot(Pot, Limit), #sum { Units, Step : takes(Step, Tool), takes_from(Tool, Pot, Units) } > Limit.

% ---- The end ----

uses_goal :-
    origin(_, _, goal).

counts(Step) :-
    takes(Step, Tool),
    target(Tool),
    carried(Step, Mark) : after_label(Mark).

reaches(Step) :-
    counts(Step),
    not busy(Step + 1).

#show takes/2.
