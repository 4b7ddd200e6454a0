"""A record with a part of the wrong shape is read again for what `where` needs, which may leave it out."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from sketchwood.workers.input.records.formats.base import Format, Parse
from sketchwood.workers.input.records.raw import Mixed, Raw
from sketchwood.workers.input.records.rows import Incidental, Problems
from sketchwood.workers.input.shaping.explode import present


def forgiving_parser(record_format: Format, paths: Sequence[str], deciding: Collection[str] | None) -> Parse:
    """`deciding` are the paths that `where` reads, if there is one."""
    parse_all = record_format.parser(paths)
    if deciding is None:
        return parse_all
    parse_few = record_format.parser([path for path in paths if path in deciding])

    def parse(payloads: Sequence[bytes], problems: Problems) -> Mapping[str, Raw]:
        columns = parse_all(payloads, problems)
        return {**columns, **look_again(parse_few, payloads.__getitem__, columns, problems, sorted(problems))}

    return parse


def look_again(
    parse: Parse,
    payload_of: Callable[[int], bytes],
    columns: Mapping[str, Raw],
    problems: Problems,
    rows: list[int],
) -> dict[str, Raw]:
    """The columns that `parse` reads, with these rows filled in. Marks the problems that it does not have."""
    if not rows:
        return {}
    still: Problems = {}
    again, filled = parse(list(map(payload_of, rows)), still), dict[str, Raw]()
    problems |= {row: Incidental(problems[row]) for at, row in enumerate(rows) if at not in still}
    for path, values in again.items():
        places, found = np.arange(len(columns[path])), np.flatnonzero(present(values))
        places[np.array(rows)[found]] = len(places) + found
        filled[path] = Mixed([columns[path], values], places)
    return filled
