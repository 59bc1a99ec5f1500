% Explanations of seals, provenance and approvals, in the form that explain.lp describes.

#defined recalls/2.

% ---- Seals ----

because(finding(seal_invalid, no_seal), seal_required, no_seal) :-
    finding(seal_invalid, no_seal).

because(finding(seal_invalid, seal(Seal)), every_seal_sound, seal_flawed(Seal)) :-
    finding(seal_invalid, seal(Seal)).

because(finding(outside_seal, seal(Seal)), seals_narrow, seal_refuses(Seal)) :-
    finding(outside_seal, seal(Seal)).

because(decision(allow), all_clear, seal_sound(Seal)) :-
    decision(allow),
    binds(Seal).

% ---- Provenance ----

because(truth(Node, true), all_traced, passes(Value, Test)) :-
    vouches(Node, Test),
    truth(Node, true),
    traces(Node, Value).

because(truth(Node, false), one_untraced, untraced(Value, Test)) :-
    vouches(Node, Test),
    fails(Node, Value).

because(truth(Node, true), label, marked(Node, Holder)) :-
    carries(Node),
    marked(Node, Holder).

% ---- What a measurement looked up ----

because(truth(Node, Truth), measured, recalled(Lookup)) :-
    leaf(Node),
    truth(Node, Truth),
    recalls(Node, Lookup).

% ---- Approvals ----

because(finding(Code, entry(Entry)), confirmation, needs_user(Entry)) :-
    finding(Code, entry(Entry)),
    for_confirmation(Code, Entry).

because(finding(approval_rejected, tool), rejection_stands, rejected) :-
    finding(approval_rejected, tool).

because(decision(allow), all_clear, approved) :-
    decision(allow),
    approved.
