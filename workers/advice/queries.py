"""A file of queries, each ended by a semicolon."""

import re
from pathlib import Path
from typing import NamedTuple

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.text import printable

_LARGEST_FILE, _MOST_QUERIES = 1 << 20, 500
_TITLE_LENGTH = 60
_COMMENT = r"--[^\n]*|/\*.*?\*/"
_QUOTED = r"""\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)"""
_TOKEN = re.compile(rf"""(?P<comment>{_COMMENT})|{_QUOTED}|(?P<unclosed>/\*|['"])|\w+|\S""", re.DOTALL)


class NamedQuery(NamedTuple):
    line: int
    title: str  # the comment above it, or else its own beginning
    sql: str

    def __str__(self) -> str:
        return f"line {self.line}, {self.title}"


def has_parameters(sql: str) -> bool:
    return any(token[0] in ("?", "$") for token in _TOKEN.finditer(sql))


def read_queries(path: Path) -> list[NamedQuery]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
        if len(text) > _LARGEST_FILE:
            raise ValueError(f"a file of queries has at most {_LARGEST_FILE:,} characters.")
        return split_queries(text)
    except (OSError, ValueError) as error:
        raise SketchwoodError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def split_queries(text: str) -> list[NamedQuery]:
    queries: list[NamedQuery] = []
    title, start, last_end = "", None, 0
    for token in _TOKEN.finditer(text + "\n;"):
        breaks, last_end = text.count("\n", last_end, token.start()), token.end()
        if token["unclosed"]:
            raise ValueError(f"line {_line(text, token.start())}: this {token[0]} is never closed.")
        if token["comment"]:
            is_above = start is None and (breaks or not queries)  # and not at the end of the last one's line
            if is_above and (breaks > 1 or not title):
                title = token[0].strip("-/* \n")
        elif token[0] != ";":
            start = token.start() if start is None else start
        elif start is not None:
            sql = text[start : token.start()].strip()
            title = " ".join((title or sql).split())
            title = title if len(title) <= _TITLE_LENGTH else f"{title[:_TITLE_LENGTH]}..."
            queries.append(NamedQuery(_line(text, start), printable(title), sql))
            title, start = "", None
            if len(queries) > _MOST_QUERIES:
                raise ValueError(f"a file has at most {_MOST_QUERIES} queries.")
    if not queries:
        raise ValueError("there are no queries. End each with a semicolon.")
    return queries


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
