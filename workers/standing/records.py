"""An answer as JSON records, one for each row."""

from collections.abc import Iterator

import msgspec

from sketchwood.schemas.answers import Answer
from sketchwood.workers.sql.times import format_time


def records_of(name: str, at: int, answer: Answer) -> Iterator[tuple[bytes, bytes]]:
    """Keys and values. A key names the query and the row's group, so that a group's rows stay in order."""
    run = {"query": name, "at": format_time(at), "rows": len(answer.rows)}
    coverage = {"covers": answer.covers, "warnings": answer.warnings}
    for values, bounds in zip(answer.rows, answer.bounds, strict=True):
        row = dict(zip(answer.columns, values, strict=True))
        known = {
            column: each for column, each in zip(answer.columns, bounds, strict=True) if each is not None
        }
        group = [value for value, varies in zip(values, answer.aggregated, strict=True) if not varies]
        value = run | {"row": row, "bounds": known} | coverage
        yield msgspec.json.encode([name, *group]), msgspec.json.encode(value)
