"""Reads a changelog partition in bulk."""

from collections.abc import Iterator

from sketchwood.workers.kafka.reader import Fetched, Place, Reader
from sketchwood.workers.state.disk import Change
from sketchwood.workers.state.manifest import change_of

RECORDS_AT_ONCE = 256  # each may be half a megabyte


def changes_in(fetched: Fetched) -> list[Change]:
    return [change_of(record.key() or b"", record.value(), record.offset()) for record in fetched.records]


def read_changelog(reader: Reader, place: Place, start: int, end: int) -> Iterator[Fetched]:
    """From `start` to `end`, or a little further."""
    if start < end:
        reader.assign({place: start})
    while start < end:
        for fetched in reader.read(RECORDS_AT_ONCE, 0.1):
            start = fetched.end
            yield fetched
