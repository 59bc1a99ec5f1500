"""Finds the names that Oracle would call as functions, which need no brackets there."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from guard.constraints.sql.names import Name, fold, lower, words
from guard.constraints.sql.walk import is_dual, name_of

_PSEUDOCOLUMNS = words("""
    connect_by_iscycle connect_by_isleaf current_date current_timestamp dbtimezone dummy level
    localtimestamp rowid rownum sessiontimezone sysdate systimestamp uid user
""")
_Key = tuple[str, ...]
_Columns = frozenset[_Key] | None
"""A source's columns, or None where the text doesn't show them."""


@dataclass(frozen=True)
class _Scope:
    """What a query's FROM, and its WITH, bring into sight."""

    outer: "_Scope | None"
    sources: dict[_Key, _Columns]
    ctes: dict[_Key, _Columns]
    columns: _Columns = frozenset()

    def chain(self) -> Iterator["_Scope"]:
        scope: _Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def may_have(self, column: _Key) -> bool:
        qualifier, name = column[:-1], column[-1:]
        for scope in self.chain():
            columns = scope.sources.get(qualifier, frozenset()) if qualifier else scope.columns
            if columns is None or name in columns:
                return True
        return False


def calls_without_brackets(tree: exp.Expr) -> Iterator[Name]:
    """The names in expressions that can't be a column of anything in sight."""
    pending = [(tree, _Scope(None, {}, {}))]
    while pending:
        node, scope = pending.pop()
        if isinstance(node, exp.Column):
            if not node.is_star and not _is_pseudocolumn(node):
                name = name_of(*node.parts)
                if not scope.may_have(fold(name, "oracle")):
                    yield name
            continue
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
            yield name_of(node.expression)
        if ctes := node.args.get("with_"):
            scope = _Scope(
                scope, {}, {_key(c.args["alias"].this): _columns(c) for c in ctes.expressions}
            )
        is_query = isinstance(node, (exp.Select, exp.Update, exp.Delete, exp.Merge))
        sources = list(_sources(node)) if is_query else []
        inner = _enter(scope, sources) if is_query else scope
        # A derived table doesn't see its neighbours.
        derived = [s.this for s in sources if isinstance(s, exp.Subquery) and _is_derived(s)]
        pending += [(query, scope) for query in derived]
        for child in node.iter_expressions():
            if child.arg_key == "with_":
                pending.append((child, scope))
            elif child.arg_key == "order" and isinstance(node, exp.Query):
                pending.append((child, _Scope(inner, {}, {}, _outputs(node))))
            elif not (child.arg_key == "this" and _is_derived(node)):
                pending.append((child, inner))


def _is_pseudocolumn(column: exp.Column) -> bool:
    return not column.table and not column.this.quoted and lower(column.name) in _PSEUDOCOLUMNS


def _is_derived(node: exp.Expr) -> bool:
    """Whether this is a query in the FROM of a SELECT."""
    clause = node.parent
    is_source = isinstance(clause, (exp.From, exp.Join)) and node.arg_key == "this"
    is_query = isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query)
    return is_query and is_source and clause is not None and isinstance(clause.parent, exp.Select)


def _sources(node: exp.Expr) -> Iterator[exp.Expr]:
    for child in node.iter_expressions():
        if isinstance(child, (exp.From, exp.Join)):
            yield from _sources(child)
        elif child.arg_key == "pivots" or (
            child.arg_key in ("this", "using") and isinstance(child, (exp.Table, exp.DerivedTable))
        ):
            yield child
            if not isinstance(child, exp.Select):
                yield from _sources(child)


def _enter(outer: _Scope, sources: list[exp.Expr]) -> _Scope:
    named: dict[_Key, _Columns] = {}
    found: list[_Columns] = []
    for source in sources:
        columns = _columns(source)
        name: _Key = ()
        if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
            name = fold(name_of(*source.parts), "oracle")
            cte = (scope.ctes[name] for scope in outer.chain() if name in scope.ctes)
            columns = next(cte, frozenset([("DUMMY",)]) if is_dual(source, "oracle") else None)
        if source.alias:
            name = _key(source.args["alias"].this)
        named[name] = named[name[-1:]] = columns
        found.append(columns)
    known = [columns for columns in found if columns is not None]
    return _Scope(outer, named, {}, frozenset().union(*known) if known == found else None)


def _columns(source: exp.Expr) -> _Columns:
    alias = source.args.get("alias")
    if isinstance(alias, exp.TableAlias) and alias.columns:
        return frozenset(map(_key, alias.columns))
    query = source.this
    is_plain = isinstance(source, (exp.Subquery, exp.CTE)) and isinstance(query, exp.Query)
    return _outputs(query) if is_plain and not query.is_star else None


def _outputs(query: exp.Query) -> frozenset[_Key]:
    names = (item.args.get("alias") or item.this for item in query.selects)
    return frozenset(_key(name) for name in names if isinstance(name, exp.Identifier))


def _key(name: object) -> _Key:
    return fold(name_of(name), "oracle")
