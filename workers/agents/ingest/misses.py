"""Whether a task must count a dead letter that has been sent again.

A letter names the tasks that rejected its record, and their tenures. One that died before its checkpoint
does not count: its successor read the record again, and either counted it or wrote a letter of its own.
"""

import msgspec

from sketchwood.schemas.batch import Copy

_TENURES = 256  # that are told apart. Older ones share a span, in which any letter holds


class Span(msgspec.Struct, array_like=True):
    """The offsets from the first record that one tenure rejected to its last."""

    writer: bytes
    first: int
    last: int


class Misses:
    """`lineage` differs after an edit or a reset. `spans` belong to the task's stored state."""

    def __init__(self, lineage: bytes, writer: bytes, spans: list[Span]) -> None:
        self._lineage, self._writer, self._spans = lineage, writer, spans
        self.name = lineage + writer

    def note(self, rejected: list[int]) -> None:
        spans = self._spans
        if not spans or spans[-1].writer != self._writer:
            spans.append(Span(self._writer, rejected[0], rejected[-1]))
        spans[-1].last = rejected[-1]
        if len(spans) > _TENURES:
            spans[:2] = [Span(b"", spans[0].first, spans[1].last)]

    def include(self, copy: Copy) -> bool:
        spans = (span for span in self._spans if span.first <= copy.original <= span.last)
        return any(self.are_named_in(copy, span.writer) for span in spans)

    def are_named_in(self, copy: Copy, writer: bytes = b"") -> bool:
        return any(name.startswith(self._lineage + writer) for name in copy.missed_by)
