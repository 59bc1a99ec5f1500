% Scope: whether the policy's entries grant this agent this tool with these arguments.
%
% Reads    call                      the request could be read
%          agent_known               an agent's `id` matches
%          entry(Entry)              an entry of the policy applies; a seal's has no such fact
%          only_narrows(Entry)       it is from a file that is included with `grants: false`
%          action(Entry, Verdict)    its `action`: allow, ask or deny
%          has_granting_globs(Entry) it has `allow` or `ask` globs
%          matches(Entry, Globs)     Globs is deny, ask, ask_loosely or allow
%          constraint(Constraint)    one of the entries' constraints
%          kept(Constraint)          the arguments keep it
%          broke(Constraint, Rule)   they break one of its rules
%          seal_constraint(Constraint)
%          ignored(Subject)          from observe.lp
% Derives  verdict(Entry, Verdict), granted, needs_default, asks_approval(Subject), unmet,
%          finding(Code, Subject)

#defined call/0. #defined agent_known/0. #defined entry/1. #defined action/2.
#defined has_granting_globs/1. #defined matches/2.
#defined constraint/1. #defined kept/1. #defined broke/2.
#defined seal_constraint/1. #defined only_narrows/1.

% A `deny` glob comes first.
glob_verdict(Entry, deny) :-
    matches(Entry, deny).

% An `ask` glob admits a call only by a strict match...
asks(Entry) :-
    matches(Entry, ask).

% ...but a loose match is enough to hold back a call that would be allowed.
asks(Entry) :-
    matches(Entry, ask_loosely),
    matches(Entry, allow).
asks(Entry) :-
    matches(Entry, ask_loosely),
    action(Entry, allow).

glob_verdict(Entry, ask) :-
    asks(Entry),
    not matches(Entry, deny).

% An `allow` glob comes last.
glob_verdict(Entry, allow) :-
    matches(Entry, allow),
    not matches(Entry, deny),
    not asks(Entry).

% An entry's verdict is its globs', or else its action.
verdict(Entry, Verdict) :-
    glob_verdict(Entry, Verdict).
verdict(Entry, Verdict) :-
    action(Entry, Verdict),
    not glob_verdict(Entry, _).

% An entry that only narrows grants nothing, and leaves the `default` in force.
may_grant(Entry) :-
    entry(Entry),
    not only_narrows(Entry).

% One entry is enough to grant a call. Whatever speaks against it becomes a finding.
granted :-
    may_grant(Entry),
    verdict(Entry, Verdict),
    Verdict != deny.

% An observed entry that could grant the call does so, whatever its globs say of it.
could_grant(Entry) :- may_grant(Entry), has_granting_globs(Entry).
could_grant(Entry) :- may_grant(Entry), action(Entry, (allow; ask)).

granted :-
    could_grant(Entry),
    ignored(entry(Entry)).
granted :-
    ignored(caller).

finding(unknown_agent, agent) :-
    call,
    not agent_known.

finding(forbidden, entry(Entry)) :-
    entry(Entry),
    verdict(Entry, deny).

asks_approval(entry(Entry)) :-
    verdict(Entry, ask),
    not ignored(entry(Entry)).

% Globs that grant also fence the call in, whatever other entries grant.
finding(out_of_scope, entry(Entry)) :-
    entry(Entry),
    has_granting_globs(Entry),
    not verdict(Entry, _).

% An observed prohibition must not make a tool known, or switch the `default` off.
has_scope :- may_grant(Entry), verdict(Entry, _), not ignored(entry(Entry)).
has_scope :- could_grant(Entry).

% When no entry speaks of the call, the policy's `default` is added as one more entry...
needs_default :-
    agent_known,
    not has_scope.

% ...and if there is none, or that is silent too, the tool is unknown.
finding(unknown_tool, tool) :-
    needs_default.

finding(constraint_violated, violation(Constraint, Rule)) :-
    broke(Constraint, Rule),
    not seal_constraint(Constraint).
finding(outside_seal, violation(Constraint, Rule)) :-
    broke(Constraint, Rule),
    seal_constraint(Constraint).

% A constraint that was never checked is not kept.
unmet :-
    constraint(Constraint),
    not kept(Constraint),
    not ignored(constraint(Constraint)).
