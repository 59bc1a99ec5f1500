% Remedies: the cheapest moves after which the deciding programs allow a call.
%
% Each World is the same call, measured at one amount and one time. A Move is to supply a claim,
% to run another call first, or to have the call approved.
%
% Reads    world(World)                        a lower number has the larger amount, or the earlier time
%          fare(World, Price)                  of lowering the amount and waiting for the time
%          move(Move, Kind, Price)             Kind is evidence, call or approval
%          supplies(World, Move, Atom, Sign)
%          feeds(World, Move, Node)            the node reads a history that the call would add to
%          doubted(World, Atom, Why), lacked(World, Node, Atom), was_measured(World, Node, Truth)
%                                              doubt, lacks and measured, before any move
% Derives  picked(World), take(Move), supposed(Node, Truth)

#defined supplies/4. #defined feeds/3. #defined doubted/3. #defined lacked/3.
#defined was_measured/3.

{ picked(World) : world(World) } = 1.
{ take(Move) : move(Move, _, _) }.

:- picked(World),
   not decision(World, allow).

% ---- Evidence ----

:- take(Move),
   move(Move, evidence, _),
   picked(World),
   not supplies(World, Move, _, _).

% A claim against a verified one is a conflict, so no plan can undo a fact.
asserted(World, Atom, Sign) :-
    picked(World),
    take(Move),
    supplies(World, Move, Atom, Sign).

supplied(World, Atom) :-
    picked(World),
    take(Move),
    supplies(World, Move, Atom, _).

doubt(World, Atom, Why) :-
    doubted(World, Atom, Why),
    not supplied(World, Atom).

lacks(World, Node, Atom) :-
    lacked(World, Node, Atom),
    not supplied(World, Atom).

% ---- Measurements that a move would have to be made again for ----

stirred(World, Node) :-
    lacked(World, Node, _).
stirred(World, Node) :-
    take(Move),
    feeds(World, Move, Node).

still_lacks(World, Node) :-
    lacked(World, Node, Atom),
    not supplied(World, Atom).

loose(Node) :-
    picked(World),
    stirred(World, Node),
    not still_lacks(World, Node).

% The search hopes for the best of them. A dry run then says what they really come to.
{ supposed(Node, true); supposed(Node, false) } 1 :-
    loose(Node).

measured(World, Node, Truth) :-
    picked(World),
    supposed(Node, Truth).
measured(World, Node, Truth) :-
    was_measured(World, Node, Truth),
    not loose(Node).

% ---- Approval: its approvers are shown all that asks for one ----

approval(World, first_use) :-
    picked(World),
    take(Move),
    move(Move, approval, _).

shown_entry(World, Entry) :-
    asks_approval(World, entry(Entry)).
shown_condition(World, Condition) :-
    asks_approval(World, condition(Condition)).

% ---- The lowest price, then the least change to the call, then the fewest hopes ----

#minimize {
    Price@3, move, Move : take(Move), move(Move, _, Price);
    Price@3, fare : picked(World), fare(World, Price);
    World@2 : picked(World);
    1@1, Node : supposed(Node, _)
}.

#show picked/1.
#show take/1.
#show supposed/2.
#show asking(Subject) : picked(World), asks_approval(World, Subject).
