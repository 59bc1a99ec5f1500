% A run of allowed calls in one session. What each leaves behind links it to the later ones.
%
% Reads    attempt(Step, Tool, Call)            the call that this step could make; steps count from 1.
%                                               Tools of one shape share it
%          target(Tool)                         a call of it would end the search
%          after_label(Mark)                    the session must carry this label by then
%          marks(Tool, Mark), vouching(Tool)    its `returns` has labels, or trusted fields
%          label_is(Tool, Label, Mark)          `session.saw` asks for this one
%          history(Tool, Lookup, Other, State)  it lists no call of Other but those in that State:
%                                               succeeded, or alive (not known to have failed)
%          lists_all(Tool, Lookup, State)       it lists every call in that State
%          part_of(Tool, Lookup, Wider)         the wider one lists all that it does
%          apart(Tool, Group, Lookup)           no call is listed by two of a group
%          comes_after(Tool, Other)             some `since` wants their calls in this order
%          counted(Other, Most)                 larger numbers of its calls are not told apart
%          excludes(Tool, Lookup, Count, Leaf, Truth)   with that many listed, the leaf is not so
%          takes_from(Tool, Pot, Units), pot(Pot, Units)   for amounts that are constants
%          windowed(Pot), early(Step)           such a pot has turned over since an early step
% Derives  takes(Step, Tool), makes(Step, Tool, Call), ends(Step, Before, Status), counts(Step),
%          reaches(Step), reached, uses_goal, mishap, disorder

#defined attempt/3. #defined target/1. #defined after_label/1. #defined marks/2.
#defined vouching/1. #defined label_is/3. #defined history/4. #defined lists_all/3.
#defined part_of/3. #defined apart/3. #defined counted/2. #defined comes_after/2. #defined excludes/5.
#defined takes_from/3. #defined pot/2. #defined windowed/1. #defined early/1.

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

used(Step + 1, Tool) :-
    takes(Step, Tool).
used(Step + 1, Tool) :-
    used(Step, Tool),
    step(Step).

% ---- Results ----

% A call may fail, or stay open for as long as suits, if any later call could tell.
is_watched(Step) :- takes(Step, Tool), counted(Tool, _).
is_watched(Step) :- takes(Step, Tool), takes_from(Tool, _, _).

{ ends(Step, Before, (succeeded; failed)) : busy(Before), Before > Step } 1 :-
    is_watched(Step).

has(Step, Later, Status) :-
    ends(Step, Before, Status),
    step(Later),
    Later >= Before.
has(Step, Later, alive) :-
    is_watched(Step),
    step(Later),
    Later > Step,
    not has(Step, Later, failed).

unusual(Step) :-
    is_watched(Step),
    busy(Step + 1),
    not ends(Step, Step + 1, succeeded).

mishap :- unusual(_).

% ---- Labels and trust ----

carried(Step, Mark) :-
    used(Step, Tool),
    marks(Tool, Mark).

:- makes(Step, Tool, Call), label_is(Tool, Label, Mark), carried(Step, Mark), not seen(Call, Label).
:- makes(Step, Tool, Call), label_is(Tool, Label, Mark), seen(Call, Label), not carried(Step, Mark).

has_results(Step) :-
    used(Step, Tool),
    vouching(Tool).

:- origin(Call, _, result), at_step(Call, Step), not has_results(Step).

% ---- History ----

% At least that many of the calls before the step are in that state.
made(Step, Tool, State, Count) :-
    step(Step),
    counted(Tool, Most),
    State = (succeeded; alive),
    Count = 0..Most,
    Count <= #count { Earlier : takes(Earlier, Tool), has(Earlier, Step, State) }.

% With keys, the agent chooses how many of the earlier calls match.
{ listed(Step, Tool, Lookup, Count) : made(Step, Other, State, Count) } = 1 :-
    takes(Step, Tool),
    history(Tool, Lookup, Other, State).

:- listed(Step, Tool, Lookup, Count), lists_all(Tool, Lookup, State),
   history(Tool, Lookup, Other, _), made(Step, Other, State, Count + 1).

:- part_of(Tool, Lookup, Wider), listed(Step, Tool, Lookup, Count),
   listed(Step, Tool, Wider, Fewer), Fewer < Count.

:- takes(Step, Tool), apart(Tool, Group, Group), history(Tool, Group, Other, _),
   counted(Other, Most), Total = 1..Most, not made(Step, Other, alive, Total),
   #sum { Count, Lookup : apart(Tool, Group, Lookup), listed(Step, Tool, Lookup, Count) } >= Total.

:- listed(Step, Tool, Lookup, Count), excludes(Tool, Lookup, Count, Leaf, Truth),
   attempt(Step, Tool, Call), outcome(Call, Leaf, Truth).

% Such a run may do, since the keys may differ, but it is less likely to.
disorder :-
    comes_after(Tool, Other),
    takes(Step, Other),
    used(Step, Tool).

% This follows from the rest. Without it, the solver would try every order of a checklist
% before it saw that the list is too long.
:- step(Step),
   #count { Tool, 1 : used(Step, Tool); Tool, Count : made(Step, Tool, _, Count), Count > 0 } >= Step.

% ---- Budgets ----

given_back(Step, Later, Pot) :- has(Step, Later, failed), pot(Pot, _).
given_back(Step, Later, Pot) :- early(Step), step(Later), windowed(Pot).

:- pot(Pot, Limit), takes(Last, Spender), takes_from(Spender, Pot, _),
   #sum { Units, Step : takes(Step, Tool), takes_from(Tool, Pot, Units), Step <= Last,
                        not given_back(Step, Last, Pot) } > Limit.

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

reached :- reaches(_).

% A witness can't give a result late.
#minimize {
    1@0, Step, unusual : unusual(Step);
    4@0, Step, late : ends(Step, Before, _), Before > Step + 1
}.

#show takes/2.
#show unusual/1.
#show ends/3.
