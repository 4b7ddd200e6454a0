"""Carries over the folder that `sketchwood run` left."""

import os
from collections.abc import Iterator

from sketchwood.schemas.definitions import Definition, StreamUser, users_for
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.format_1.aggregate import carry_over_everything
from sketchwood.workers.agents.format_1.ingest import IngestUpgrade
from sketchwood.workers.agents.format_1.ledger import GLOBAL, Ledger
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.writer import StoreWriter


async def upgrade_in_folder(definition: Definition, partitions: int, journal: Journal, now: int) -> bool:
    """Whether there was anything to do. It counts only once the journal is committed."""
    disk, writer = journal.disk(0), os.urandom(8)
    ledger = Ledger(disk, definition.id, GLOBAL)
    if (
        not ledger.marker
        or (aggregate := restore_aggregate(definition, 0, journal, 0, writer)).store.manifest
    ):
        return False
    for user, partition in _owners(definition, partitions):
        if (own := Ledger(disk, user.id, partition)).marker:
            own.check(owner := f"{user}, partition {partition}")
            store = StoreWriter(journal, 0, keys.partition_store(user.id, partition), writer, owner)
            await checkpoint([IngestUpgrade(user, own, store, with_cells=False)], journal, now)
    ledger.check(f"{definition}, at the aggregator")
    await carry_over_everything(aggregate, ledger, now)
    return True


def old_keys(definition: Definition, partitions: int, journal: Journal) -> Iterator[bytes]:
    for user, partition in (*_owners(definition, partitions), (definition, GLOBAL)):
        yield from Ledger(journal.disk(0), user.id, partition).stored_keys()


def _owners(definition: Definition, partitions: int) -> list[tuple[StreamUser, int]]:
    users = dict.fromkeys((definition, *users_for(definition)))
    return [(user, partition) for user in users for partition in range(partitions)]
