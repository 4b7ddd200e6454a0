"""The summary that finds lost and doubled sequence numbers."""

from collections.abc import Iterable
from typing import Any

from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.sequence import SequenceSketch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import SketchSummary, singly


class Numbering(SketchSummary):
    setting = "sequence"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*rollup.sequence)

    def choose_sketch(self) -> tuple[Any, int]:
        return SequenceSketch, self.rollup.sequence_capacity

    def summarize(self, rows: CellRows) -> Packed:
        present = rows.present(self.fields[0])
        return SequenceSketch.build(
            rows.integers(self.fields[0])[present], rows.runs.where(present), self.size
        )
