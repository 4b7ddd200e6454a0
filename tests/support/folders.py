"""Interrupts `run`, and looks into its folder."""

from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

from sketchwood.workers.agents.local.folder import database_in
from sketchwood.workers.state.disk import RocksDisk, open_database


class Killed(BaseException):
    pass


@contextmanager
def killed_at_write(survived):
    """RocksDB takes a write whole or not at all, so these are all the states that a kill can leave."""
    apply, writes = RocksDisk.apply, count()

    def dying(disk, changes):
        if next(writes) >= survived:
            raise Killed
        apply(disk, changes)

    with mock.patch.object(RocksDisk, "apply", dying):
        yield


def stored_keys(state, first_byte):
    with closing(RocksDisk(open_database(database_in(Path(state))))) as disk:
        return list(disk.keys(first_byte, first_byte + b"\xff" * 16))
