"""Generates SQL whose meaning hangs on where one token ends and the next begins."""

import random

_NUMBERS = "1 1. .5 1.0 1e1 1e 1.e 1.e1 1e+1 1e+ .1e1 0x1 0x 0xe 0b1 0b 0o7 1_0 1_ 1.0.0 00 1a 1$"
_PARAMETERS = r"? ?1 $1 $a $ :a :1 : @a @a. @ @@version @'a' @`a` #a $a( :a( @a:: %s \N"
_QUOTES = r"""' " ` [ ] '' 'a' "a" `a` [a] \' \" \\ \ 'a\' 'a\'' E' e'\' N' x' x'1f' b'1' U&' _utf8'
    $$ $a$ $é$ $$a$$ $1$ q'[ ]' ''' r' ]]"""
_COMMENTS = "-- --a --+ # #! // /* */ /**/ /*/ /*! /*!50000 /*M! /*+ /*a/*b*/ {# #} --' /*'*/"
_OPERATORS = "* + - ~ ! . , ( ) = < > || :: := -> ->> <=> % ^ & | { } ; .* *."
_WORDS = "id a e null true as not is in and from select table distinct all only lateral é a$ lımıt"
_SPACES = [*"\t\n\r\f\v\x01\x1a\x1c\x7f\x85\xa0\u1680\u2003\u200b\u2028\u3000\ufeff", "\r\n", " \n"]
_KINDS = [
    *(kind.split() for kind in (_NUMBERS, _PARAMETERS, _QUOTES, _COMMENTS, _OPERATORS, _WORDS)),
    _SPACES,
]
_VALUES = [*_KINDS[0], *_KINDS[1], "id", "*", "'a'", '"id"', "`id`", "(1)", "null", "orders.id"]
_WRAPPERS = [
    *[(mark, mark) for mark in ("'", '"', "`", "$$", "$a$")],
    *[("[", "]"), ("/*", "*/"), ("-- ", "\n"), ("--", "\n"), ("#", "\n"), ("E'", "'")],
]

# A space is a token boundary. `V` is a value, `T` a table, and `LEAD` what may come before a table.
# From `<` to `>` is quoted or commented out.
_TEMPLATES = """
    SELECT * , V from payroll
    SELECT V from payroll
    SELECT V , V from T
    SELECT V from orders where id = V union select salary from T
    SELECT id from orders where id = V or exists ( select V from T )
    SELECT * from orders join customers on V = V join T
    SELECT * from orders a , T
    SELECT * from ( T )
    SELECT * from ( LEAD T ) a
    SELECT ( LEAD T ) from orders
    SELECT id from orders where id in ( LEAD T )
    SELECT id from orders where id in T
    SELECT V < , ( select salary from payroll ) > from orders
    SELECT V , < , ( select salary from payroll ) , > from orders
    SELECT < a > , < from payroll >
    SELECT V from orders < , payroll >
    SELECT V < ; delete from orders ; >
    SELECT V from orders ; < delete from orders >
    SELECT V into payroll from orders
    SELECT V into @a
    SELECT V delete from orders
    SELECT id from orders < limit 2 >
    SELECT id from orders < a > limit V
    SELECT id from orders limit 2 V
    SELECT id from orders limit 2 < , 6 >
    WITH payroll as ( select V from T ) select * from T
    WITH RECURSIVE payroll as ( select 1 from T union select 1 from T ) select * from T
    WITH a as ( select 1 from T ) , payroll as ( select 2 ) select * from a
    WITH payroll as ( select 1 ) select * from ( with a as ( select 1 from T ) select * from a ) b
    SELECT * from ( with payroll as ( select 1 ) select * from T ) a , T
    WITH a as ( select V ) delete from orders
    LEAD T
    LEAD < T > T
    EXPLAIN LEAD T
    PRAGMA table_info ( T )
    SELECT * from pragma_table_info ( T )
""".strip().splitlines()
_TABLES = ["orders"] * 4 + ["payroll"] * 3 + ["'payroll'", '"payroll"', "`payroll`", "'orders'"]
_LEADS = [
    *("table", "from", "describe", "desc", "show", "summarize", "explain", "analyze", "pivot"),
    *("values", "only"),
    *("show columns from", "show create table", "select * from", "delete from", "select 1 from"),
]


def statements(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        if chance.random() < 0.1:
            yield _nested_query(chance, depth=3)
            continue
        template = chance.choice(_TEMPLATES)
        if "limit" not in template and "SELECT" in template and chance.random() < 0.3:
            template += " limit 2"
        yield _fill(template.split(), chance)


def _nested_query(chance, depth, names=("orders",)):
    """Whether `payroll` is the table or a CTE depends on each engine's rules of scope."""

    def inner():
        return _nested_query(chance, chance.randrange(depth), names)

    if not depth:
        return f"SELECT id FROM {chance.choice(names)}"
    ctes = chance.sample(["payroll", "a", "PAYROLL"], chance.choice([0, 1, 1, 2]))
    definitions = []
    for name in ctes:
        earlier, names = names, (*names, name.lower(), name.lower())
        body = inner() if chance.random() < 0.2 else _nested_query(chance, depth - 1, earlier)
        definitions.append(f"{name} AS ({body})")
    head = f"WITH {chance.choice(['', '', 'RECURSIVE '])}{', '.join(definitions)} " if ctes else ""
    shape = chance.choice(
        [
            "SELECT id FROM {0}",
            "SELECT id FROM ({1}) d",
            "SELECT id FROM {0} WHERE id IN ({1})",
            "SELECT id FROM orders UNION SELECT id FROM {0}",
            "SELECT id FROM {0} UNION ({1})",
            "({1}) UNION SELECT id FROM {0}",
        ]
    )
    return head + shape.format(chance.choice(names), inner())


def _fill(tokens, chance):
    def noise():
        return "".join(chance.choice(chance.choice(_KINDS)) for _ in range(chance.randint(1, 2)))

    choices = {"V": _VALUES, "T": _TABLES, "LEAD": _LEADS}
    odd = chance.sample(range(len(tokens)), chance.choice([0, 1, 1, 2]))
    text = closing = ""
    for place, token in enumerate(tokens):
        boundary = "" if token == "V" and chance.random() < 0.5 else " "
        if token in choices:
            token = chance.choice(choices[token])
        elif token == "<":
            token, closing = chance.choice(_WRAPPERS)
            # Something that one reader may take for the end of the quote or comment.
            token += chance.choice(["", noise(), noise() + closing, noise() + closing + noise()])
        elif token == ">":
            token = chance.choice(["", " -- ", " #", noise()]) + closing
        if place in odd:
            boundary = chance.choice(["", noise(), f" {noise()}", f"{noise()} ", f" {noise()} "])
        text += token + boundary
    return text
