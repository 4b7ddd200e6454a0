"""Whether a task must count a dead letter that has been sent again.

A letter names the tasks that rejected its record, each by epoch and writer id. A writer that died before it
stored the rejection does not count: the next one read the record again, and counted it or wrote a new letter.
"""

import msgspec

from sketchwood.schemas.batch import Copy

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
        spans = (span for span in self._spans if span.first <= copy.original <= span.last)
        return any(self.are_named_in(copy, span.writer) for span in spans)

    def are_named_in(self, copy: Copy, writer: bytes = b"") -> bool:
        return any(name.startswith(self._epoch + writer) for name in copy.missed_by)
