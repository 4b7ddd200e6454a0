"""The folder that `sketchwood run` leaves."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.engine.global_view import GlobalView
from sketchwood.workers.engine.local_manifest import FileManifest
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.disk import RocksDisk, open_database
from sketchwood.workers.engine.store.ledger import Ledger


def database_in(state: Path) -> Path:
    return state / "run.rocksdb"


@contextmanager
def local_view(pipeline: Pipeline, state: Path, now: int) -> Iterator[GlobalView]:
    if not database_in(state).exists():
        raise SketchwoodError(
            f"{state} holds no state from `sketchwood run`. To ask workers, use --url or --broker."
        )
    with closing(RocksDisk(open_database(database_in(state), read_only=True))) as disk:
        manifest = FileManifest(disk, pipeline)
        ledgers = {d.id: Ledger(disk, keys.ledger_key(d.id, keys.GLOBAL)) for d in pipeline.definitions}
        notes = {d.id: list(manifest.warnings(d)) for d in pipeline.definitions}
        yield GlobalView(ledgers, now, notes=notes)
