% What an approval covers. A person approves call 1, and call 0 is then made in the same session.
% Worlds 0 and 1 decide call 0 under the old and the new policy, and worlds 2 and 3 decide call 1.
%
% Reads    argument(Name)                     some entry lets it vary
%          entry_lets_vary(World, Entry, Name), condition_lets_vary(World, Condition, Name)
%          fixed(Subject)                     it reads nothing but the call
%          uses(Subject, Name)                it reads this argument
%          figure(World, Node, Figure)        the approver is shown this value from evidence
%          condition_uses(World, Condition, Name)
%          shown_as(World, Entry, Request)    entries whose requests read alike answer for each other
%          need(World, Need)                  somebody with one of some roles must approve
%          need_if(World, Need, Condition)    the same, if this condition asks
%          accepts(World, Need, Role)         role 0 is that of the call's own user
%          waits_longer                       the new `approval_timeout` is the longer
% Derives  lenient

#defined argument/1. #defined fixed/1. #defined uses/2. #defined shown_as/3. #defined figure/3.
#defined condition_uses/3. #defined entry_lets_vary/3. #defined condition_lets_vary/3.
#defined need/2. #defined need_if/3. #defined accepts/3. #defined may_be_sealed/0. #defined waits_longer/0.

in_play(0; 1).
side(0; 1).

{ sealed } :- may_be_sealed.
session_seal(World, 0) :- world(World), sealed.
seal_sound(World, 0) :- world(World), sealed.

:- world(World), World != 2, not asks_person(World).
:- not asks_person(2), not slips_by.

% The approved call used to need nobody, and now stands in for another that needed a person.
slips_by :- allows(2), varies(Name), asks_approval(0, condition(Asker)), condition_uses(0, Asker, Name).
slips_by :- allows(2), varies(_), asks_approval(0, entry(_)).

% ---- How the two calls may differ ----

{ repeated }.
{ late } :- waits_longer, not repeated.
{ varies(Name) } :- argument(Name), repeated.
{ moved(Figure) } :- figure(_, _, Figure).
{ held(Role) } :- accepts(_, _, Role).

:- fixed(Subject), picks(0, Subject, Value), not picks(1, Subject, Value),
   not varies(Name) : uses(Subject, Name).

:- seen(1, Label), not seen(0, Label), not garbled(0, Label), not garbled(1, Label).

% ---- When the approval doesn't hold ----

lets_vary(World, entry(Entry), Name) :- entry_lets_vary(World, Entry, Name).
lets_vary(World, condition(Condition), Name) :- condition_lets_vary(World, Condition, Name).

was_shown(World, Asker) :- side(World), asks_approval(World + 2, Asker).
was_shown(World, entry(Entry)) :-
    side(World),
    asks_approval(World, entry(Entry)),
    asks_approval(World + 2, entry(Other)),
    shown_as(World, Entry, Request),
    shown_as(World, Other, Request).

lapses(World) :-
    side(World),
    asks_approval(World, Asker),
    not was_shown(World, Asker).

lapses(World) :-
    side(World),
    asks_approval(World, Asker),
    varies(Name),
    not lets_vary(World, Asker, Name).

lapses(World) :-
    side(World),
    repeated,
    asks_approval(World, condition(Condition)),
    condition(World, Condition, soft_budget).

lapses(0) :- late.

shows(World, Condition, Figure) :-
    asks_approval(World, condition(Condition)),
    cause(World, Condition, Node),
    figure(World, Node, Figure).

% A repeat is not held to the figures of a condition that reads what may vary.
is_excused(World, Condition) :-
    repeated,
    condition_uses(World, Condition, Name),
    lets_vary(World, Asker, Name) : asks_approval(World, Asker).

is_new(World, Condition, Figure) :- shows(World, Condition, Figure), moved(Figure).
is_new(World, Condition, Figure) :-
    shows(World, Condition, Figure),
    not shows(World + 2, Condition, Figure).

lapses(World) :-
    side(World),
    is_new(World, Condition, _),
    not is_excused(World, Condition).

is_needed(World, Need) :- need(World, Need).
is_needed(World, Need) :-
    need_if(World, Need, Condition),
    asks_approval(World + 2, condition(Condition)).

lapses(World) :-
    is_needed(World, Need),
    not held(Role) : accepts(World, Need, Role).

lenient :-
    lapses(0),
    not lapses(1).

#minimize {
    1@0, repeated : repeated;
    1@0, late : late;
    2@0, slips_by : slips_by;
    1@0, Name, varies : varies(Name);
    1@0, Role, held : held(Role);
    3@0, Figure, moved : moved(Figure)
}.

#show sealed/0.
#show repeated/0.
#show late/0.
#show varies/1.
#show held/1.
