% An open call: chooses the inputs that a decision would have measured.
%
% A World is one run of the deciding programs, whose predicates all have it as a first argument.
% A Call holds the choices. Worlds about the same call see the same ones.
%
% Reads    world(World), about(World, Call), in_play(Call)
%          candidate(Call, Subject, Value)            one value from each class that leaves tell apart
%          gives(Call, Subject, Value, Leaf, Truth)   how a leaf measures it; no fact if unknown
%          awkward(Call, Subject, Value)              it leaves some measurement unknown
%          implies(Call, Leaf, Other)                 if one is true, so is the other
%          atom(Call, Atom)                           a claim, which the host may or may not make
%          standing(Call, Atom, Sign)                 the policy itself makes it, for good
%          routed(Call, Atom)                         it has an evidence route
%          operand(Call, Thing)                       an atom, value or label that may be unusable
%          value(Call, Value), label(Call, Label)     what provenance asks about
%          leaf(World, Node, Leaf)                    where each of these stands in a world
%          glob(World, Entry, Globs, Leaf)
%          checks(World, Constraint, Leaf)
%          names_claim(World, Node, Atom)
%          names_value(World, Node, Test, Value)
%          names_label(World, Node, Label)
%          may_miss(World, Thing)                     a label or trust that only other worlds may give
% Derives  the inputs of the deciding programs, allows(World), asks_person(World)

#defined candidate/3. #defined gives/5. #defined awkward/3. #defined implies/3. #defined atom/2.
#defined standing/3. #defined routed/2. #defined operand/2. #defined value/2. #defined label/2.
#defined leaf/3. #defined glob/4. #defined checks/3. #defined names_claim/3.
#defined names_value/4. #defined names_label/3. #defined may_miss/2.

% ---- Measurements ----

subject(Call, Subject) :-
    candidate(Call, Subject, _).

{ picks(Call, Subject, Value) : candidate(Call, Subject, Value) } = 1 :-
    subject(Call, Subject),
    in_play(Call).

outcome(Call, Leaf, Truth) :-
    picks(Call, Subject, Value),
    gives(Call, Subject, Value, Leaf, Truth).

:- implies(Call, Leaf, Other), outcome(Call, Leaf, true), not outcome(Call, Other, true).

measured(World, Node, Truth) :-
    leaf(World, Node, Leaf),
    about(World, Call),
    outcome(Call, Leaf, Truth).

gap(World, Node, invalid_input) :-
    leaf(World, Node, _),
    not measured(World, Node, true),
    not measured(World, Node, false).

matches(World, Entry, Globs) :-
    glob(World, Entry, Globs, Leaf),
    about(World, Call),
    outcome(Call, Leaf, true).

kept(World, Constraint) :-
    checks(World, Constraint, Leaf),
    about(World, Call),
    outcome(Call, Leaf, true).

broke(World, Constraint, 0) :-
    checks(World, Constraint, _),
    not kept(World, Constraint).

% ---- Claims ----

{ host_says(Call, Atom, (positive; negative; stale)) } 1 :-
    atom(Call, Atom),
    in_play(Call),
    not standing(Call, Atom, _).

asserted(World, Atom, Sign) :-
    about(World, Call),
    host_says(Call, Atom, Sign),
    Sign != stale.
asserted(World, Atom, Sign) :-
    about(World, Call),
    standing(Call, Atom, Sign).

doubt(World, Atom, stale) :-
    about(World, Call),
    host_says(Call, Atom, stale).

% The evidence is taken to agree with itself.
:- conflict(World, Atom), about(World, Call), in_play(Call), host_says(Call, Atom, _).

% An argument may be missing, or of the wrong type, and a request may have no session.
{ garbled(Call, Thing) } :-
    operand(Call, Thing),
    in_play(Call).

names(World, Node, Thing) :- names_claim(World, Node, Thing).
names(World, Node, Thing) :- names_value(World, Node, _, Thing).
names(World, Node, Thing) :- names_label(World, Node, Thing).

unusable(World, Node) :-
    names(World, Node, Thing),
    about(World, Call),
    garbled(Call, Thing).

gap(World, Node, invalid_input) :-
    unusable(World, Node).

claim(World, Node, Atom) :-
    names_claim(World, Node, Atom),
    not unusable(World, Node).

% ---- Provenance ----

{ misses(World, Thing) } :-
    may_miss(World, Thing).

{ origin(Call, Value, (goal; result)) } 1 :-
    value(Call, Value),
    in_play(Call).

vouches(World, Node, Test) :-
    names_value(World, Node, Test, _),
    not unusable(World, Node).
traces(World, Node, Value) :-
    names_value(World, Node, _, Value).

in_goal(World, Value) :-
    about(World, Call),
    origin(Call, Value, goal).
returned(World, Value) :-
    about(World, Call),
    origin(Call, Value, result),
    not misses(World, Value).

{ seen(Call, Label) } :-
    label(Call, Label),
    in_play(Call).

asks_label(World, Node) :-
    names_label(World, Node, _),
    not unusable(World, Node).
marked(World, Node, session) :-
    names_label(World, Node, Label),
    about(World, Call),
    seen(Call, Label),
    not misses(World, Label),
    not unusable(World, Node).

% ---- Outcomes ----

allows(World) :- decision(World, allow).
asks_person(World) :- reason(World, approval_required).

% Of several examples, the plainest is the easiest to make real and to read.
#minimize {
    4@0, Call, Subject, awkward : picks(Call, Subject, Value), awkward(Call, Subject, Value);
    4@0, Call, Thing, garbled : garbled(Call, Thing);
    3@0, Call, Atom, stale : host_says(Call, Atom, stale);
    1@0, Call, Atom, claim : host_says(Call, Atom, _);
    2@0, Call, Atom, route : routed(Call, Atom), in_play(Call), not host_says(Call, Atom, _);
    1@0, Call, Value, goal : origin(Call, Value, goal);
    2@0, Call, Value, result : origin(Call, Value, result);
    1@0, Call, Label, label : seen(Call, Label);
    1@0, World, Thing, missed : misses(World, Thing)
}.

#show picks/3.
#show outcome/3.
#show stands(World, Node, Truth) : stands(World, Node, Truth), about(World, Call), in_play(Call).
