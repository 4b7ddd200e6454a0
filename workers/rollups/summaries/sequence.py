"""The summary that finds lost and doubled sequence numbers."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.sequence import SequenceSketch
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import Aggregate, SketchSummary


class Numbering(SketchSummary):
    setting = "sequence"
    described = "sum, avg, min, max, missing, doubled"
    aggregates = dict.fromkeys(("missing", "doubled"), Aggregate("list"))

    def choose_sketch(self) -> tuple[Any, int]:
        return SequenceSketch, self.rollup.sequence_capacity

    def summarize(self, rows: CellRows) -> Packed:
        present = rows.present(self.fields[0])
        return SequenceSketch.build(
            rows.integers(self.fields[0])[present], rows.runs.where(present), self.size
        )

    def answer(self, function: str, found: Any, warn: Callable[[str], None]) -> list[int] | None:
        field = self.fields[0]
        if (faults := found.faults()) is None:
            warn(
                f"{field} has more than {found.size:,} stretches of lost or doubled numbers, too many to "
                "name. Narrow the query, or raise the rollup's sequence_capacity."
            )
            return None
        faults = [fault for fault in faults if (fault.times == 0) == (function == "missing")]
        if (total := sum(fault.last - fault.first + 1 for fault in faults)) > found.size:
            warn(f"{function}({field}) lists the first {found.size:,} of {total:,} numbers.")
        return list(islice((n for fault in faults for n in range(fault.first, fault.last + 1)), found.size))
