"""Parses SQL, and refuses by name whatever the planner does not read."""

import logging
from collections.abc import Iterator
from typing import Any

import sqlglot
from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import limits

Node = Any  # a node of sqlglot's tree, whose children are untyped

_CLAUSES = {
    "joins": "JOIN is not supported. Write WHERE key IN (SELECT key FROM other ...).",
    "with_": "WITH is not supported. Write the subquery in its place.",
    "group": "GROUP BY is not supported here.",
    "order": "ORDER BY is not supported here.",
    "laterals": "LATERAL is not supported.",
    "windows": "WINDOW is not supported.",
    "sample": "This form of SAMPLE is not supported. Write ORDER BY random() LIMIT n.",
}

# sqlglot logs a warning for each statement that it cannot read. Those are refused here, with a message.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


def parse(sql: str) -> Node:
    if len(sql) > limits.MAX_LENGTH:
        raise SketchwoodError(
            f"the query has {len(sql):,} characters, and the limit is {limits.MAX_LENGTH:,}."
        )
    try:
        statements = [s for s in sqlglot.parse(sql, read="duckdb") if s and not isinstance(s, exp.Semicolon)]
    except RecursionError:
        raise too_deep() from None
    except sqlglot.ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise too_deep() from None
        where = error.errors[0] if error.errors else {}
        near = f" near {where['highlight']!r} (line {where['line']}, column {where['col']})" if where else ""
        raise SketchwoodError(f"this is not valid SQL{near}.") from error
    except Exception as error:  # sqlglot builds functions as it parses, and wrong arguments raise anything
        raise SketchwoodError("this is not valid SQL. Check its quotes, brackets and arguments.") from error
    if len(statements) != 1:
        raise SketchwoodError(f"expected one SQL statement, and found {len(statements)}.")
    level: list[Node] = statements
    for _ in range(limits.MAX_DEPTH):
        level = [child for node in level for child in node.iter_expressions()]
    if level:
        raise too_deep()
    return statements[0]


def too_deep() -> SketchwoodError:
    return SketchwoodError(f"the query is nested too deeply. The limit is {limits.MAX_DEPTH} levels.")


def text_of(node: Node) -> str:
    return str(node.sql(dialect="duckdb", normalize_functions="lower", comments=False))


def unsupported(node: Node, hint: str = "") -> SketchwoodError:
    text = text_of(node)
    return SketchwoodError(
        f"{text if len(text) < 120 else text[:117] + '...'} is not supported. {hint}".strip()
    )


def only(node: Node, *read: str) -> Node:
    """Refuse a node with any part but those that the caller reads, so that no clause is ever dropped."""
    for name, part in node.args.items():
        if name not in read and part not in (None, False, []):
            if isinstance(node, exp.Query):
                clause = name.strip("_").upper()
                raise SketchwoodError(_CLAUSES.get(name, f"{clause} is not supported here."))
            raise unsupported(node)
    return node


def bare(node: Node) -> Node:
    """The node inside any brackets."""
    while isinstance(node, exp.Paren | exp.Subquery) and not node.args.get("alias"):
        node = only(node, "this").this
    return node


def function_name(node: Node) -> str:
    return str(node.name).lower() if isinstance(node, exp.Anonymous) else ""


def walk(node: Node) -> Iterator[Node]:
    """The node and those below it, without entering subqueries."""
    return (n for n in node.walk(prune=lambda n: isinstance(n, exp.Query)))


def columns_in(node: Node) -> list[Node]:
    return [found for found in walk(node) if isinstance(found, exp.Column)]


def has_subquery(node: Node) -> bool:
    return any(isinstance(found, exp.Query) for found in walk(node))


def conjuncts(node: Node | None) -> list[Node]:
    """The conditions of a WHERE or HAVING clause that must all hold."""
    if isinstance(node, exp.Where | exp.Having | exp.Paren):
        return conjuncts(only(node, "this").this)
    if isinstance(node, exp.And):
        return conjuncts(node.this) + conjuncts(node.expression)
    return [] if node is None else [node]


def whole_number(node: Node, what: str) -> int:
    if not (isinstance(node, exp.Literal) and node.name.isdecimal() and len(node.name) < 19):
        raise SketchwoodError(f"{what} must be a whole number, not {text_of(node)}.")
    return int(node.name)
