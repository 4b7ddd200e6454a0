"""The folder that `sketchwood run` leaves."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

import msgspec

from sketchwood.schemas.definitions import Definition, users_for
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.engine.global_view import GlobalView
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.disk import Disk, RocksDisk, open_database
from sketchwood.workers.engine.store.ledger import Ledger


class FileRead(msgspec.Struct):
    name: str
    size: int
    rows: int = 0
    finished: bool = False


class Manifest(msgspec.Struct):
    partitions: int = 1
    files: dict[bytes, dict[bytes, FileRead]] = {}  # by definition id, then by the file's fingerprint


MANIFEST_KEY = b"\0manifest"
SAVING_KEY = b"\0saving"  # there while cells have been written and their markers have not
MANIFEST_FORMAT = StoredFormat[Manifest]("list of files", 1, Manifest)


def database_in(state: Path) -> Path:
    return state / "run.rocksdb"


def read_manifest(disk: Disk) -> Manifest:
    for key in disk.keys(MANIFEST_KEY, SAVING_KEY):
        return MANIFEST_FORMAT.decode(disk.get(key))
    return Manifest()


def drop_unsaved_cells(disk: RocksDisk) -> None:
    """After a crash. Unlike a topic, the next run may have other rows at the same offsets."""
    if not any(disk.keys(SAVING_KEY, keys.FORMAT)):
        return
    everything = disk.keys(keys.FORMAT, keys.PAST_THE_END)
    for key, stored in groupby(everything, lambda key: key[: keys.LEDGER_SIZE]):
        marker = Ledger(disk, key).marker
        disk.apply((key, None) for key in stored if not marker or keys.version_of(key).offset > marker.offset)
    disk.apply([(SAVING_KEY, None)])


@contextmanager
def local_view(pipeline: Pipeline, state: Path, now: int) -> Iterator[GlobalView]:
    if not database_in(state).exists():
        raise SketchwoodError(
            f"{state} holds no state from `sketchwood run`. To ask workers, use --url or --broker."
        )
    with closing(RocksDisk(open_database(database_in(state), read_only=True))) as disk:
        manifest = read_manifest(disk)
        ledgers = {d.id: Ledger(disk, keys.ledger_key(d.id, keys.GLOBAL)) for d in pipeline.definitions}
        notes = {d.id: list(_unread_files(pipeline, d, manifest)) for d in pipeline.definitions}
        yield GlobalView(ledgers, now, notes=notes)


def _unread_files(pipeline: Pipeline, definition: Definition, manifest: Manifest) -> Iterator[str]:
    for user in users_for(definition):
        own, siblings = manifest.files.get(user.id, {}), pipeline.users_of(user.stream.name)
        known = {
            fingerprint: read for s in siblings for fingerprint, read in manifest.files.get(s.id, {}).items()
        }
        for fingerprint, file in known.items():
            read = own.get(fingerprint, FileRead(file.name, file.size))
            if not read.finished:
                yield f"{definition} has counted only {read.rows:,} rows of {file.name}. Run that file again."
