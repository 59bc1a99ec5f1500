% Provenance: which values a session has reason to trust, and which labels it carries.
%
% Reads    vouches(Node, Test)       the node is from_goal(...) or trusted(...)
%          traces(Node, Value)       one of the values that it was given
%          in_goal(Value)            it stands in the user's words; under seals, in the root's
%          returned(Value)           a `returns.trusted` field of an earlier result equals it
%          passed_first(Value)       the agent had passed it to a tool before that result
%          asks_label(Node)          the node is session.saw(...)
%          marked(Node, Holder)      the label is on the session, or on a seal
% Derives  evaluates_to(Node, Truth)

#defined vouches/2. #defined traces/2. #defined in_goal/1. #defined returned/1.
#defined passed_first/1. #defined asks_label/1. #defined marked/2.

% The user's own words pass both tests.
passes(Value, (from_goal; trusted)) :-
    in_goal(Value).

% A trusted field earns trust, unless it only echoes what the agent put in.
passes(Value, trusted) :-
    returned(Value),
    not passed_first(Value).

fails(Node, Value) :-
    vouches(Node, Test),
    traces(Node, Value),
    not passes(Value, Test).

evaluates_to(Node, false) :-
    fails(Node, _).
evaluates_to(Node, true) :-
    vouches(Node, _),
    not fails(Node, _).

% A session carries its own labels, and those of the seals that bind it.
carries(Node) :-
    marked(Node, session).
carries(Node) :-
    marked(Node, Seal),
    binds(Seal).

evaluates_to(Node, true) :-
    carries(Node).
evaluates_to(Node, false) :-
    asks_label(Node),
    not carries(Node).
