"""Parses SQL into a tree, and writes it back. Functions stay as they are spelled, for DuckDB to judge."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import reduce
from typing import Any

from sqlglot import ErrorLevel, ParseError, TokenType, UnsupportedError, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.generators.duckdb import DuckDBGenerator
from sqlglot.parsers.duckdb import DuckDBParser

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import limits

Node = Any  # of sqlglot's tree. Once bound, a node is never changed, so trees may share it
COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_OPERATORS = (exp.Binary, exp.Unary, exp.Between, exp.In, exp.AtTimeZone)
_WITH_KEYWORDS = ("CAST", "TRY_CAST", "POSITION", "SUBSTRING", "TRIM")
_DIALECT = DuckDB()
_KEYWORDS = (
    "SELECT DISTINCT FROM WHERE GROUP ORDER BY HAVING QUALIFY LIMIT OFFSET WITH JOIN UNION INTERSECT EXCEPT "
    "AND BETWEEN LIKE INTERVAL CASE WHEN THEN ELSE END DESC DESCRIBE FILTER OVER PARTITION"
)
_SUSPECTS = 4  # the words up to an error, of which one may have been taken for a name

# sqlglot logs a warning for each statement that it cannot read. Those are refused here, with a message.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class _Parser(DuckDBParser):
    FUNCTIONS = {"COLUMNS": DuckDBParser.FUNCTIONS["COLUMNS"]}  # noqa: RUF012
    FUNCTION_PARSERS = {name: DuckDBParser.FUNCTION_PARSERS[name] for name in _WITH_KEYWORDS}  # noqa: RUF012
    FUNCTION_PARSERS["EXTRACT"] = lambda self: self.date_part()

    def date_part(self) -> Node:
        part: Node = self._parse_var_or_string()
        self._match(TokenType.FROM)
        return call("date_part", exp.Literal.string(part.name), self._parse_bitwise())


class _Writer(DuckDBGenerator):
    """Brackets each operator inside another, since a bound tree has no brackets."""

    __slots__ = ("in_operator",)

    def sql(self, expression: Any, key: str | None = None, comment: bool = True) -> str:
        if key or not isinstance(expression, exp.Expr):
            return super().sql(expression, key, False)
        outer, is_operator = self.in_operator, isinstance(expression, _OPERATORS)
        self.in_operator: bool = is_operator or isinstance(expression, exp.Bracket | exp.Interval)
        if isinstance(expression, exp.Paren | exp.PropertyEQ | exp.Kwarg | exp.Escape):
            self.in_operator = False
        text, self.in_operator = super().sql(expression, None, False), outer
        return f"({text})" if outer and is_operator else text

    def binary(self, expression: Node, op: str) -> str:
        op = "IS NOT" if op == "IS" and expression.args.get("negate") else op
        return f"{self.sql(expression, 'this')} {op} {self.sql(expression, 'expression')}"

    def connector_sql(self, expression: Node, op: str, stack: Any = None) -> str:
        return self.binary(expression, op)

    def distinct_sql(self, expression: Node) -> str:
        on = self.sql(expression, "on")
        return f"DISTINCT {f'ON {on}' if on else self.expressions(expression, flat=True)}"

    def ignorenulls_sql(self, expression: Node) -> str:
        text = self.sql(expression, "this")
        return (
            f"{text[:-1]} IGNORE NULLS)"
            if isinstance(expression.parent, exp.Window)
            else f"{text} IGNORE NULLS"
        )


def parse(sql: str) -> Node:
    if len(sql) > limits.MAX_LENGTH:
        raise SketchwoodError(
            f"the query has {len(sql):,} characters, and the limit is {limits.MAX_LENGTH:,}."
        )
    try:
        tokens = _DIALECT.tokenize(sql)
        marks = [t.start for t in tokens if t.token_type in (TokenType.PLACEHOLDER, TokenType.QDCOLON)]
        for number, at in reversed(list(enumerate(marks, 1))):  # the tree would not keep their order
            sql = f"{sql[:at]} ${number} {sql[at + 1 :]}"
        parsed = _Parser(dialect=_DIALECT).parse(_DIALECT.tokenize(sql) if marks else tokens, sql)
    except Exception as error:  # sqlglot raises errors of any type
        if isinstance(error, RecursionError) or isinstance(error.__cause__, RecursionError):
            raise limits.too_deep() from None
        if not (isinstance(error, ParseError) and error.errors):
            raise SketchwoodError("this is not valid SQL. Check its quotes and brackets.") from error
        if typo := _misspelled_keyword(sql, error):
            raise SketchwoodError(f"this is not valid SQL {typo}") from error
        near = "near {highlight!r} (line {line}, column {col})".format(**error.errors[0])
        raise SketchwoodError(f"this is not valid SQL {near}.") from error
    level = statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1:
        raise SketchwoodError(f"expected one SQL statement, and found {len(statements)}.")
    for _ in range(limits.MAX_DEPTH):
        level = [child for node in level for child in node.iter_expressions()]
    if level:
        raise limits.too_deep()
    return statements[0]


def _misspelled_keyword(sql: str, error: ParseError) -> str | None:
    """The parser takes one for a name, and fails after it. Mending the right word lets it go further."""
    read = [token for token in _DIALECT.tokenize(sql) if (token.line, token.col) <= _place_of(error)]
    for word in reversed(read[-_SUSPECTS:]):
        nearest = get_close_matches(word.text.upper(), _KEYWORDS.split(), n=1, cutoff=0.65)
        if word.token_type != TokenType.VAR or not nearest:
            continue
        mended = sql[: word.start] + nearest[0] + sql[word.end + 1 :]
        with suppress(Exception):  # sqlglot raises errors of any type
            try:
                _Parser(dialect=_DIALECT).parse(_DIALECT.tokenize(mended), mended)
            except ParseError as later:
                line, column = _place_of(error)
                if _place_of(later) <= (line, column + len(mended) - len(sql)):
                    continue
            place = f"line {word.line}, column {word.col - len(word.text) + 1}"
            return f"at {word.text!r} ({place}). Did you mean {nearest[0]}?"
    return None


def _place_of(error: ParseError) -> tuple[int, int]:
    return error.errors[0]["line"], error.errors[0]["col"]


def text_of(node: Node) -> str:
    writer = _Writer(dialect=_DIALECT, normalize_functions="lower", unsupported_level=ErrorLevel.IMMEDIATE)
    writer.in_operator = False
    try:
        return writer.sql(node)
    except UnsupportedError as error:
        raise SketchwoodError(f"this form of SQL is not supported: {error}") from None


def readable(text: str) -> str:
    """Without the numbers that make columns' names unique."""
    return re.sub(r"__\d+\b", "", text)


def unsupported(node: Node, hint: str = "") -> SketchwoodError:
    text = readable(text_of(node))
    return SketchwoodError(
        f"{text if len(text) < 120 else text[:117] + '...'} is not supported. {hint}".strip()
    )


def has_only(node: Node, *parts: str) -> bool:
    return all(name in parts or part in (None, False, []) for name, part in node.args.items())


def column(name: str) -> Node:
    return exp.Column(this=name)


def call(name: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=name, expressions=list(arguments))


def case(branches: Iterable[tuple[Node, Node]], default: Node = None) -> Node:
    return exp.Case(ifs=[exp.If(this=test, true=value) for test, value in branches], default=default)


def is_null(node: Node) -> Node:
    return exp.Is(this=node, expression=exp.Null())


def joined(connector: type[exp.Binary], nodes: Iterable[Node]) -> Node:
    return reduce(lambda left, right: connector(this=left, expression=right), nodes)


def function_name(node: Node) -> str:
    return str(node.name).lower() if isinstance(node, exp.Anonymous) else ""


def mapped(node: Node, change: Callable[[Node], Node]) -> Node:
    """A node like this, with each child changed."""

    def changed(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(changed, part))
        return change(part) if isinstance(part, exp.Expr) else part

    is_leaf = isinstance(node, exp.Column | exp.Literal | exp.DataType)
    return node if is_leaf else type(node)(**{name: changed(part) for name, part in node.args.items()})


def substituted(node: Node, find: Callable[[Node], Node | None]) -> Node:
    """With each largest part for which `find` gives a node replaced by that."""
    return find(node) or mapped(node, lambda child: substituted(child, find))


def names_in(*nodes: Node) -> list[str]:
    """Of the columns, each once."""
    return list(dict.fromkeys(n.name for node in nodes for n in node.dfs() if type(n) is exp.Column))


def conjuncts(node: Node | None) -> Iterator[Node]:
    if isinstance(node, exp.And):
        yield from (*conjuncts(node.this), *conjuncts(node.expression))
    elif node is not None:
        yield node
