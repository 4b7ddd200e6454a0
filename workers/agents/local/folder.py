"""The folder that `sketchwood run` leaves."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.local.manifest import FileManifest
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import RocksDisk, open_database
from sketchwood.workers.state.store import StateStore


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
        stores = {d.id: [StateStore(disk, keys.shard_store(d.id, 0))] for d in pipeline.definitions}
        notes = {d.id: list(manifest.warnings(d)) for d in pipeline.definitions}
        yield GlobalView(stores, now, notes=notes)
