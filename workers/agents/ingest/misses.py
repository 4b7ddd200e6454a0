"""Whether a task must count a dead letter that has been sent again.

A letter names the tasks that rejected its record, each by epoch and writer id. A writer that died before it
stored the rejection does not count: the next one read the record again, and counted it or wrote a new letter.
Where a task missed only some elements of an exploded record, its name goes on to say which.
"""

import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec
import numpy as np

from sketchwood.schemas.batch import Copy

_LONGEST_BITMAP = 1 << 16  # bytes
_MOST_SPANS = 256  # past this the oldest are joined into one span, which accepts any writer id


class Span(msgspec.Struct, array_like=True):
    """The offsets from the first record that one writer rejected to its last."""

    writer: bytes
    first: int
    last: int


class Misses:
    """`epoch` changes with an edit or a reset. `spans` are part of the task's stored state."""

    def __init__(self, epoch: bytes, writer: bytes, spans: list[Span]) -> None:
        self._epoch, self._writer, self._spans = epoch, writer, spans
        self.name = epoch + writer

    def note(self, rejected: list[int]) -> None:
        spans = self._spans
        if not spans or spans[-1].writer != self._writer:
            spans.append(Span(self._writer, rejected[0], rejected[-1]))
        spans[-1].last = rejected[-1]
        if len(spans) > _MOST_SPANS:
            spans[:2] = [Span(b"", spans[0].first, spans[1].last)]

    def include(self, copy: Copy) -> bool:
        return any(self._names_in(copy))

    def elements_in(self, copy: Copy) -> set[int] | None:
        """Of a record that the task missed, the elements that it lacks. None stands for all."""
        names = [*self._names_in(copy)] or [name for name in copy.missed_by if name.startswith(self._epoch)]
        bitmaps = [name[len(self.name) :] for name in names if len(name) > len(self.name)]
        return set.intersection(*map(_elements_of, bitmaps)) if bitmaps else None

    def name_for(self, elements: Collection[int]) -> bytes:
        bits = np.zeros(max(elements) + 1, np.bool_)
        bits[list(elements)] = True
        return self.name + zlib.compress(np.packbits(bits).tobytes())

    def _names_in(self, copy: Copy) -> Iterator[bytes]:
        starts = (self._epoch + s.writer for s in self._spans if s.first <= copy.original <= s.last)
        return (name for start in starts for name in copy.missed_by if name.startswith(start))

    def are_named_in(self, copy: Copy, writer: bytes = b"") -> bool:
        return any(name.startswith(self._epoch + writer) for name in copy.missed_by)


def _elements_of(bitmap: bytes) -> set[int]:
    with suppress(zlib.error):
        bits = np.frombuffer(zlib.decompressobj().decompress(bitmap, _LONGEST_BITMAP), np.uint8)
        return set(np.flatnonzero(np.unpackbits(bits)).tolist())
    return set()
