% Seals: each one in a session's chain must be sound, and can only narrow the policy.
%
% Reads    seal_required                 the agent's entry has `require_seal`
%          session_seal(Seal)            the session was opened with it
%          seal_parent(Seal, Parent)
%          seal_sound(Seal)              signed by a trusted key, in date, and not revoked
%          seal_narrows(Seal)            it lists tools
%          seal_entry(Seal, Entry)       one of those matches the call; scope.lp gives its verdict
% Derives  binds(Seal), finding(Code, Subject)

#defined seal_required/0. #defined session_seal/1. #defined seal_parent/2.
#defined seal_sound/1. #defined seal_narrows/1. #defined seal_entry/2.

% A session is bound by its seal and by every ancestor of that.
binds(Seal) :-
    session_seal(Seal).
binds(Parent) :-
    binds(Seal),
    seal_parent(Seal, Parent).

finding(seal_invalid, no_seal) :-
    seal_required,
    not session_seal(_).

finding(seal_invalid, seal(Seal)) :-
    binds(Seal),
    not seal_sound(Seal).

% A seal that lists tools must list this one...
finding(outside_seal, seal(Seal)) :-
    binds(Seal),
    seal_narrows(Seal),
    not seal_entry(Seal, _).

% ...and each of its matching entries must admit the call. None of them grants anything.
finding(outside_seal, seal(Seal)) :-
    binds(Seal),
    seal_entry(Seal, Entry),
    not verdict(Entry, allow),
    not verdict(Entry, ask).
