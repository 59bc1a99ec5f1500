% Approvals: one answers `approval_required` and nothing else.
%
% Reads    asks_approval(Subject)        an entry or a condition wants a person's approval
%          approval(Use)                 one is on file for this call: first_use or repeated
%          shown_entry(Entry)            its approvers were shown this request
%          shown_condition(Condition)
%          needs_role(Entry)             the entry lists `approvers`
%          role_held(Entry)              somebody other than the user approved in one of those roles
% Derives  approved, finding(approval_required, Subject)

#defined approval/1. #defined shown_entry/1. #defined shown_condition/1.
#defined needs_role/1. #defined role_held/1.

shown(entry(Entry)) :- shown_entry(Entry).
shown(condition(Condition)) :- shown_condition(Condition).

% An approval is all or nothing: a request that its approvers never saw voids it.
void :-
    asks_approval(Subject),
    not shown(Subject).

void :-
    needs_role(Entry),
    not role_held(Entry).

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
