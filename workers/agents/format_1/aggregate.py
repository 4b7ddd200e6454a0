"""Gives a new aggregator's task what the old one knew, as merge records."""

import os
from collections.abc import Iterator

from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.schemas.snapshots import MERGE_FORMAT, MergeRecord, Rebuild, Snapshot
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.agents.format_1.ledger import PARTS, Ledger
from sketchwood.workers.agents.format_1.states import OLD_AGGREGATE_FORMAT, OldAggregateState
from sketchwood.workers.rollups.folding import BYTES_AT_ONCE
from sketchwood.workers.rollups.page import PageType
from sketchwood.workers.state.checkpoint import checkpoint


def state_in(ledger: Ledger) -> OldAggregateState:
    return OLD_AGGREGATE_FORMAT.decode(ledger.marker.state) if ledger.marker else OldAggregateState()


def carry_over_reports(task: AggregateTask, ledger: Ledger) -> None:
    """Beside Kafka, where the partitions send their cells again. The task stays at its offset."""
    old, offset = state_in(ledger), task.offset
    # These say that ingest has lost its state, which sending it again does not mend.
    task.state.mixed_topics, task.state.mixed_histories = old.mixed_topics, old.mixed_histories
    has_snapshots = isinstance(task.definition, ModelDefinition) and ledger.is_whole(PARTS)
    awaited = (heard.latest.as_awaited() for heard in old.heard.values())
    for record in snapshots_in(ledger) if has_snapshots else awaited:
        task.receive(offset, MERGE_FORMAT.encode(record))
        task.offset = offset


async def carry_over_everything(task: AggregateTask, ledger: Ledger, now: int) -> None:
    """In a folder, where the aggregator is never behind ingest, and has the only copy from now on."""
    for record in _everything(task.definition, ledger):
        task.receive(task.offset, MERGE_FORMAT.encode(record))
        if task.unsaved_bytes >= BYTES_AT_ONCE:
            await checkpoint([task], task.journal, now)
    await checkpoint([task], task.journal, now, final=True)


def snapshots_in(ledger: Ledger) -> Iterator[MergeRecord]:
    """Each partition's snapshot of a model, and its report. So the global model never goes back."""
    parts = {int.from_bytes(cell.name[-4:]): cell for cell in ledger.cells(PARTS)}
    for partition, heard in state_in(ledger).heard.items():
        if part := parts.get(partition):
            yield Snapshot(partition, heard.latest.topic_id, part.rows, ledger.read(part))
        yield heard.latest.as_awaited() if heard.since else heard.latest.as_report(part.rows if part else 0)


def _everything(definition: Definition, ledger: Ledger) -> Iterator[MergeRecord]:
    if not isinstance(definition, RollupDefinition):
        yield from snapshots_in(ledger)
        return
    attempt, page_type = os.urandom(8), PageType(definition)
    yield Rebuild(attempt, "begin")
    for heard in state_in(ledger).heard.values():
        yield Rebuild(attempt, "report", report=heard.latest.as_report())
    yield from (Rebuild(attempt, "page", page_type.encode(page)) for page in ledger.pages(page_type))
    yield Rebuild(attempt, "end")
