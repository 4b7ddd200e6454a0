"""Keeps a folder about as small as its live pages."""

from collections.abc import Iterable, Iterator
from itertools import islice

import rocksdict

from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Disk, RocksDisk
from sketchwood.workers.state.store import StateStore

_KEYS_AT_ONCE = 10_000
_SLACK = 1.2  # rewriting a folder for less would make every small run slow
_SLACK_BYTES = 64 * 1024


def delete(disk: RocksDisk, doomed: Iterable[bytes]) -> None:
    changes = ((key, None) for key in doomed)
    while lot := list(islice(changes, _KEYS_AT_ONCE)):
        disk.apply(lot)


def uncommitted_pages(disk: Disk) -> Iterator[bytes]:
    """What a run wrote after its last commit, also for rollups and models that have left the pipeline."""
    for store in _stores(disk):
        live = store.live_keys()
        yield from (key for key in store.stored_keys() if key not in live and not keys.is_manifest(key))


def compact_if_wasteful(database: rocksdict.Rdict) -> None:
    """RocksDB itself drops deleted pages only as later writes push it to."""
    database.flush()
    live = sum(page.size for store in _stores(RocksDisk(database)) for page in store.pages.values())
    if sum(file["size"] for file in database.live_files()) > _SLACK * live + _SLACK_BYTES:
        database.compact_range(None, None)


def _stores(disk: Disk) -> Iterator[StateStore]:
    start = keys.FORMAT
    while first := next(disk.keys(start, keys.FORMAT + keys.PAST_THE_END * keys.STORE_SIZE), None):
        yield StateStore(disk, first[: keys.STORE_SIZE])
        start = first[: keys.STORE_SIZE] + keys.PAST_THE_END
