% Approvals: one answers `approval_required` and nothing else. A rejection denies the call.
%
% Reads    asks_approval(Subject)        an entry or a condition wants a person's approval
%          needs_user(Entry)             the entry has `confirm: user`
%          approval(Use)                 one is on file for this call: first_use or repeated
%          shown_entry(Entry)            its approvers were shown this request
%          shown_condition(Condition)
%          user_confirmed                the call's own user is among them
%          needs_role(Entry)             the entry lists `approvers`
%          role_held(Entry)              somebody other than the user approved in one of those roles
%          condition_needs_role(Condition), condition_role_held(Condition)    the same of an `ask_if`
%          rejected                      somebody has rejected this call, and that still stands
% Derives  asks_approval(entry(Entry)), approved,
%          finding(approval_required, Subject), finding(approval_rejected, tool)

#defined approval/1. #defined shown_entry/1. #defined shown_condition/1.
#defined needs_user/1. #defined user_confirmed/0. #defined rejected/0.
#defined needs_role/1. #defined role_held/1.
#defined condition_needs_role/1. #defined condition_role_held/1.

% A confirmation is asked for whatever the entry's verdict.
asks_approval(entry(Entry)) :-
    needs_user(Entry),
    not ignored(entry(Entry)).

shown(entry(Entry)) :- shown_entry(Entry).
shown(condition(Condition)) :- shown_condition(Condition).

% An approval is all or nothing: a request that its approvers never saw voids it.
void :-
    asks_approval(Subject),
    not shown(Subject).

void :-
    needs_user(Entry),
    not ignored(entry(Entry)),
    not user_confirmed.

% An entry's roles are needed whatever asks, and a condition's only when it does.
void :-
    needs_role(Entry),
    not role_held(Entry),
    not ignored(roles(Entry)).
void :-
    asks_approval(condition(Condition)),
    condition_needs_role(Condition),
    not condition_role_held(Condition).

% Each overrun of a budget needs an approval of its own.
void :-
    approval(repeated),
    asks_approval(condition(Condition)),
    condition(Condition, soft_budget).

approved :-
    approval(_),
    not void.

finding(approval_required, Subject) :-
    asks_approval(Subject),
    not approved.

finding(approval_rejected, tool) :-
    rejected.
