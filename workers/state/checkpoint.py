"""The one protocol that makes ingest and the aggregator exact through crashes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.writer import StoreWriter

BYTES_A_CELL = 1000  # of Python objects, beside its data


class Task(ABC):
    """One rollup or model reading one partition: of its stream, or of the merge topic."""

    store: StoreWriter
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
        """Write a manifest for what `write_changes` stored."""


async def checkpoint(tasks: Sequence[Task], journal: Journal, now: int, *, final: bool = False) -> None:
    """Make everything before each task's offset durable. Safe to interrupt at any line."""
    for task in tasks:
        await task.write_changes(now, final)
    await journal.flush()
    # Before the manifest, so that the aggregator can trust a hole between two reports to be a real loss.
    for task in tasks:
        task.report(now)
    await journal.flush()
    for task in tasks:
        task.mark()
    await journal.flush()
    for task in tasks:
        task.store.settle()
    await journal.flush()
