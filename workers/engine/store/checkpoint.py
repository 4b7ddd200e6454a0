"""The one protocol that makes ingest and the aggregator exact through crashes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from sketchwood.workers.engine.store.journal import Journal
from sketchwood.workers.engine.store.writer import LedgerWriter

BYTES_A_CELL = 1000  # of Python objects, beside its data


class Task(ABC):
    """One rollup or model reading one partition: of its stream, or of the merge topic."""

    ledger: LedgerWriter
    offset: int  # the next to read
    input_end: int = 0  # of its partition, when last seen
    unsaved_bytes: int = 0  # roughly the memory that a checkpoint would free

    @property
    def expects_more(self) -> bool:
        """Whether records that change the same cells again are known to be on their way."""
        return False

    @abstractmethod
    async def write_changes(self, now: int, final: bool) -> None:
        """Write and send each changed cell. Unless `final`, what is costly to store may wait."""

    def report(self, now: int) -> None:  # noqa: B027 - only ingest has someone to tell
        """Tell the aggregator how far it has been sent everything."""

    @abstractmethod
    def mark(self) -> None:
        """Write a marker for what `write_changes` stored."""


async def checkpoint(tasks: Sequence[Task], journal: Journal, now: int, *, final: bool = False) -> None:
    """Make everything before each task's offset durable. Safe to interrupt at any line."""
    for task in tasks:
        await task.write_changes(now, final)
    await journal.flush()
    # Before the marker, so that the aggregator can trust a hole between two reports to be a real loss.
    for task in tasks:
        task.report(now)
    await journal.flush()
    for task in tasks:
        task.mark()
    await journal.flush()
    for task in tasks:
        task.ledger.settle()
    await journal.flush()
