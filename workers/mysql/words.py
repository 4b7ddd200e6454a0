"""Rewrites MySQL's quotes, comments and type names as DuckDB's. A double quote still makes a name."""

import re

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql.limits import MAX_LENGTH

_TOKEN = re.compile(
    r"""(?P<comment>/\*.*?\*/ | --[^\n]* | \#[^\n]*)
    | (?:\b_(?:utf8(?:mb[34])?|binary)\s*)? '(?P<text>(?:[^'\\]|\\.|'')*+)'
    | `(?P<name>(?:[^`]|``)*+)`
    | "(?:[^"]|"")*+"
    | @@(?:(?:session|global|local)\.)?(?P<variable>\w+)
    | \b(?P<function>database|schema|version|user|current_user|connection_id)\s*\(\s*\)
    | (?P<same><=>)
    | (?P<nothing>\bFROM\s+DUAL\b)
    | (?P<integer>\bAS\s+(?:UN)?SIGNED(?:\s+INT(?:EGER)?)?(?=\s*\)))
    | (?P<mark>\?)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
# The escapes that drivers write. Any other backslash stays, so that a regular expression needs no doubling.
_ESCAPES = {
    "\\\\": "\\",
    "\\'": "''",
    '\\"': '"',
    "\\n": "\n",
    "\\r": "\r",
    "\\t": "\t",
    "\\Z": "\x1a",
    "\\0": "\0",
}
VARIABLE = "mysql_variable"


def in_duckdb_words(sql: str) -> str:
    def rewritten(token: re.Match[str]) -> str:
        match token.lastgroup:
            case "comment" | "nothing":
                return " "
            case "text":
                return (
                    "'" + re.sub(r"(?s)\\.", lambda pair: _ESCAPES.get(pair[0], pair[0]), token["text"]) + "'"
                )
            case "name":
                return '"' + token["name"].replace("``", "`").replace('"', '""') + '"'
            case "variable":
                return f"{VARIABLE}('{token['variable']}', '{token[0]}')"
            case "function":
                return f"{VARIABLE}('{token['function'].lower()}()', '{token[0]}')"
            case "same":
                return " IS NOT DISTINCT FROM "
            case "integer":
                return "AS BIGINT"
        return token[0]

    return _TOKEN.sub(rewritten, _within_limit(sql))


def count_parameters(sql: str) -> int:
    return sum(token.lastgroup == "mark" for token in _TOKEN.finditer(_within_limit(sql)))


def _within_limit(sql: str) -> str:
    if len(sql) > MAX_LENGTH:
        raise SketchwoodError(f"the query has {len(sql):,} characters, and the limit is {MAX_LENGTH:,}.")
    return sql
