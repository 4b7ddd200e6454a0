"""What an expression may do: give a result that its row fixes, in memory that is known beforehand."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from math import inf
from typing import TYPE_CHECKING, Any

from sketchwood.schemas.settings import LONGEST_TEXT

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Node = Mapping[str, Any]  # of a parse tree or a plan, as DuckDB writes them in JSON

_MOST_BYTES = 32 << 20  # of one value, if every text in the row is as long as can be
_FIXED_BYTES = 8
_SIZED_TYPES = ("VARCHAR", "BLOB", "BIT", "BIGNUM", "LIST", "ARRAY", "MAP", "STRUCT", "UNION", "VARIANT")
_PARSED_TYPES = ("BIGINT", "INTEGER", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")
# DuckDB calls these consistent, but they tell of DuckDB itself or run SQL.
_MISLABELLED = re.compile(r"version|json_serialize_\w+|__internal\w+")
# A function of times is "consistent within a query" for following the time zone, which is locked.
_UNFIXED = """
    SELECT function_name FROM duckdb_functions() WHERE function_type = 'scalar' GROUP BY 1
    HAVING bool_or(stability = 'VOLATILE') OR NOT bool_or(
        stability = 'CONSISTENT' OR contains(parameter_types::VARCHAR, 'TIMESTAMP'))
"""
_MACROS = "SELECT function_name, macro_definition FROM duckdb_functions() WHERE function_type = 'macro'"
_CLOCK_WORDS = ("current_time", "current_timestamp", "localtime", "localtimestamp")
_GROWTH = {
    **dict.fromkeys(("hex", "to_hex", "base64", "to_base64", "nfc_normalize"), 3),
    **dict.fromkeys(("url_encode", "regexp_escape", "translate"), 4),
    **dict.fromkeys(("bin", "to_binary", "to_json", "json_quote", "json_array", "json_object"), 8),
}
_PADDED = ("lpad", "rpad", "bitstring", "list_resize", "array_resize")  # to the length in the second argument


def nodes_in(tree: object) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes_in(child)


@cache
def unfixed_names(connection: "DuckDBPyConnection") -> frozenset[str]:
    """The functions whose arguments do not fix their results, and the macros that use one."""
    cursor = connection.cursor()
    names = {*_CLOCK_WORDS, *(name for (name,) in cursor.execute(_UNFIXED).fetchall())}
    macros = [
        (name, set(re.findall(r"\w+", body.lower()))) for name, body in cursor.execute(_MACROS).fetchall()
    ]
    while more := {name for name, words in macros if words & names} - names:
        names |= more
    return frozenset(names)


def check_fixed(node: Node, unfixed: frozenset[str]) -> None:
    """For each node of the parse tree. In a plan, a reading of the clock may already be a constant."""
    *_, name = node.get("qualified_name", {}).get("path") or node.get("column_names") or [""]
    name, arguments = name.lower(), len(node.get("arguments", ()))
    if name == "age" and node["class"] == "FUNCTION" and arguments < 2:
        what = "age() since one time"
    elif node["class"] == "TYPE" and name in ("timetz", "time with time zone"):
        what = "the zone of a time with no date"
    elif name in unfixed or _MISLABELLED.fullmatch(name):
        what = name if node["class"] == "COLUMN_REF" else f"{name}()"
    else:
        return
    raise ValueError(f"{what} is not fixed by the row, so reading a record again would give another result.")


def check_size(bound: Node) -> None:
    """For an expression in a plan, where macros have been expanded."""
    _most_bytes(bound, ())


def trials_of(bound: Node) -> Iterator[tuple[str, str]]:
    """A query and its parameter for each constant that would fail on every row: a pattern, or a cast text."""
    for node in nodes_in(bound):
        name = _function_of(node) or ""
        constants = list(map(_constant, node["children"])) if name else []
        if re.fullmatch(r"regexp_.*|.*_regex", name) and len(constants) > 1:
            is_literal = len(constants) > 2 and "l" in str(constants[-1])
            if isinstance(constants[1], str) and not is_literal:
                yield "SELECT regexp_matches('', ?)", constants[1]
        elif name == "__cast":
            kind, is_lenient = node["return_type"]["id"], node["function_data"]["try_cast"]
            if isinstance(constants[0], str) and kind in _PARSED_TYPES and not is_lenient:
                yield f"SELECT CAST(? AS {kind}) IS NULL", constants[0]


def _function_of(node: Node) -> str | None:
    return node["qname"]["path"][-1].lower() if node.get("expression_class") == "BOUND_FUNCTION" else None


def _most_bytes(node: Node, parameters: tuple[str, ...]) -> float:
    """DuckDB's memory limit leaves out what functions allocate. `parameters` are those of lambdas."""
    kind, name = node["expression_class"], _function_of(node)
    if kind == "BOUND_CONSTANT":
        return len(str(node["value"].get("value", "")).encode())
    if kind == "BOUND_LAMBDA":
        return _most_bytes(node["lambda_expr"], (*parameters, *node["parameter_names"]))
    is_sized = node.get("return_type", {"id": "VARCHAR"})["id"] in _SIZED_TYPES
    if kind == "BOUND_REF":  # a list's elements are together as large as it is, so each counts as 1
        return 1 if node.get("alias") in parameters else LONGEST_TEXT if is_sized else _FIXED_BYTES
    operands = node["children"] if name else list(_operands(node))
    sizes = [_most_bytes(operand, parameters) for operand in operands]
    most = _result_bytes(name, operands, sizes) if name else max(sizes, default=0)
    if not is_sized and name != "damerau_levenshtein":
        return _FIXED_BYTES
    if most > _MOST_BYTES:
        raise ValueError(
            f"{name}() could take more than {_MOST_BYTES >> 20} MiB for one row. Bound its arguments with "
            "constants, as in least(n, 100) for a number and left(s, 1000) for a text."
        )
    return most


def _operands(node: object) -> Iterator[Node]:
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from [child] if isinstance(child, dict) and "expression_class" in child else _operands(child)


def _result_bytes(name: str, arguments: list[Node], sizes: list[float]) -> float:
    def largest(position: int) -> float:
        return _limit(arguments[position], min, "least")

    if any(argument["expression_class"] == "BOUND_LAMBDA" for argument in arguments[1:2]):
        return inf if "reduce" in name else sizes[0] if "filter" in name else sizes[0] * sizes[1]
    match name, len(arguments):
        case "repeat", _:
            return sizes[0] * largest(1)
        case "left", _ if _constant(arguments[1]) is not None and largest(1) >= 0:
            return min(sizes[0], 4 * largest(1))
        case "replace", _:
            return sizes[0] * max(1, sizes[2] / max(1, len(str(_constant(arguments[1]) or ""))))
        case "regexp_replace", count:
            groups = sizes[2] if (text := _constant(arguments[2])) is None else str(text).count("\\")
            everywhere = count == 4 and "g" in str(_constant(arguments[3]) or "g")
            return sizes[0] * max(1, sizes[2] if everywhere else groups) + sizes[2]
        case "printf" | "format", _:
            pattern = _constant(arguments[0])
            if not isinstance(pattern, str) or re.search(r"%[^a-zA-Z%]*\*|\{[^}]*\{", pattern):
                return inf  # the row would choose a width
            return len(pattern) * max(sizes) + sum(map(int, re.findall(r"\d+", pattern)))
        case "range" | "generate_series", count:
            start = 0 if count == 1 else -_limit(arguments[0], lambda known: -max(known), "greatest")
            falls = count == 3 and not (isinstance(step := _constant(arguments[2]), int) and step > 0)
            return inf if falls else _FIXED_BYTES * (largest(min(1, count - 1)) - start)
        case "damerau_levenshtein", _:
            return sizes[0] * sizes[1]
        case "equi_width_bins", _:
            return _FIXED_BYTES * largest(2)
        case "list_select" | "array_select", _:
            return sizes[0] * max(1, sizes[1] / _FIXED_BYTES)
        case _ if name in _PADDED:
            return sizes[0] + largest(1) * (max(4, *sizes[2:], 0) if "resize" in name else 4)
    return sum(sizes) * _GROWTH.get(name, 1)


def _constant(node: Node) -> object:
    node = _uncast(node)
    return node["value"].get("value") if node["expression_class"] == "BOUND_CONSTANT" else None


def _limit(node: Node, choose: Callable[[list[int]], float], function: str) -> float:
    """What `choose` makes of a constant integer, or of those among the arguments of `function`."""
    node = _uncast(node)
    values = map(_constant, node["children"] if _function_of(node) == function else [node])
    return choose(known) if (known := [value for value in values if isinstance(value, int)]) else inf


def _uncast(node: Node) -> Node:
    return _uncast(node["children"][0]) if _function_of(node) == "__cast" else node
