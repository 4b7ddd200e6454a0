"""The one protocol that makes ingest and the aggregator exact through crashes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.writer import StoreWriter


class Task(ABC):
    """One rollup or model reading one partition: of its stream, or of the merge topic."""

    store: StoreWriter
    offset: int  # the next to read
    input_end: int = 0  # of its partition, when last seen
    unsaved_bytes: int = 0  # roughly the memory that a checkpoint would free

    @abstractmethod
    async def write_pages(self, now: int, final: bool) -> None:
        """Unless `final`, what is costly to store and quick to replay may wait."""

    def write_seen_ids(self) -> None:  # noqa: B027 - only a reader of a stream with `unique` has any
        """The pages that tell a repeated row from a new one."""

    @abstractmethod
    def write_manifest(self) -> None:
        """If there is anything to record, and always the first time, so that the writer can win."""

    async def send(self, now: int) -> None:  # noqa: B027 - not every task has someone to tell
        """Pass on what the manifest has made part of the one history."""


async def checkpoint(tasks: Sequence[Task], journal: Journal, now: int, *, final: bool = False) -> set[int]:
    """Safe to interrupt at any line. Returns the slots that another writer came into, to be restored."""
    for task in tasks:
        await task.write_pages(now, final)
        task.write_seen_ids()
        task.store.write_index_if_due()
    await journal.flush()
    for task in tasks:
        task.write_manifest()
    await journal.flush()
    lost = {task.store.slot for task in tasks if not journal.is_sole_writer(task.store.slot)}
    winners = [task for task in tasks if task.store.slot not in lost]
    for task in winners:
        await task.send(now)
    await journal.flush()
    for task in winners:
        task.store.settle()
    await journal.flush()
    return lost
