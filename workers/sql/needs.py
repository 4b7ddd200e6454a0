"""What one reading of a stream needs of a rollup."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sketchwood.schemas.duration import Period
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.settings import FieldType


@dataclass
class Need:
    """A term is a field's name or, if it is in `derive`, the SQL of an expression of one row."""

    stream: str
    by: list[str] = field(default_factory=list)
    summaries: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by setting and term
    derive: dict[str, FieldType] = field(default_factory=dict)
    # The conditions that a rollup's `where` could apply, each with the terms of `by` that only it needs.
    filters: dict[str, list[str]] = field(default_factory=dict)
    every: Period | None = None
    time_zone: str | None = None
    met: bool = False
    lacking: list[str] = field(default_factory=list)  # in the nearest rollup


class UnmetNeedsError(SketchwoodError):
    def __init__(self, needs: Sequence[Need]) -> None:
        reason = f"The nearest lacks {' and '.join(needs[0].lacking)}" if needs[0].lacking else "It has none"
        super().__init__(f'no rollup of "{needs[0].stream}" can answer this. {reason}.')
        self.needs = list(needs)
