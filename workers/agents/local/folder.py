"""The folder that `sketchwood run` leaves."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.format_1.view import EitherFormatView
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.local.file_list import FileList
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import DiskError, RocksDisk, open_database
from sketchwood.workers.state.store import StateStore


def database_in(state: Path) -> Path:
    return state / "run.rocksdb"


@contextmanager
def local_view(pipeline: Pipeline, state: Path, now: int) -> Iterator[GlobalView]:
    if not (database_in(state) / "CURRENT").exists():
        raise SketchwoodError(
            f"{state} holds no state from `sketchwood run`. To ask workers, use --url or --broker."
        )
    with _last_commit(database_in(state).absolute()) as disk:
        file_list = FileList(disk, pipeline)
        stores = {d.id: [StateStore(disk, keys.shard_store(d.id, 0))] for d in pipeline.definitions}
        yield EitherFormatView(stores, now, {d.id: list(file_list.warnings(d)) for d in pipeline.definitions})


@contextmanager
def _last_commit(database: Path) -> Iterator[RocksDisk]:
    """Through links, because rocksdict writes its settings into a folder even to read it."""
    while True:
        files = _data_files(database)
        with TemporaryDirectory(prefix="sketchwood-") as links:
            for file in files:
                Path(links, file.name).symlink_to(file)
            try:
                disk = RocksDisk(open_database(Path(links), read_only=True))
            except DiskError as error:
                if files == _data_files(database):
                    raise DiskError(str(error).replace(links, str(database))) from error
                continue
            with closing(disk):
                if files == _data_files(database):  # or a run has moved records between them meanwhile
                    yield disk
                    return


def _data_files(database: Path) -> set[Path]:
    return {f for f in database.iterdir() if not f.name.startswith(("rocksdict", "LOG", "LOCK"))}
