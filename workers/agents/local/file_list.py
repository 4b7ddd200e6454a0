"""The files that `sketchwood run` has read, and how many rows of each every rollup and model has."""

from collections.abc import Iterator, Mapping

import msgspec

from sketchwood.schemas.definitions import Definition, users_for
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.state.disk import Change, Disk


class FileRead(msgspec.Struct):
    name: str
    size: int = 0  # as stored; only in format 1
    rows: int = 0
    finished: bool = False


class _StoredList(msgspec.Struct):
    partitions: int = 1
    files: dict[bytes, dict[bytes, FileRead]] = {}  # by definition id, then by file id


LIST_KEY = b"\0manifest"
_CONTENT_KEY = b"\0content"  # then a stream's name, a zero byte and a file id
# In format 1 a file's id is the SHA-256 of its stored bytes, and no content is described.
_FORMAT = StoredFormat[_StoredList]("list of files", 2, _StoredList, oldest=1)


class FileList:
    def __init__(self, disk: Disk, pipeline: Pipeline) -> None:
        self._disk = disk
        self._pipeline = pipeline
        self._stored = _StoredList()
        self._unsaved: dict[bytes, bytes] = {}
        if any(disk.keys(LIST_KEY, LIST_KEY + b"\0")):
            self._stored = _FORMAT.decode(disk.get(LIST_KEY))

    def use_partitions(self, count: int) -> int:
        """Partitions are only ever added."""
        self._stored.partitions = max(count, self._stored.partitions)
        return self._stored.partitions

    def contents(self, stream: str) -> Iterator[tuple[bytes, bytes]]:
        """Each file's id, and what `describe` was given for it."""
        start = _content_key(stream, b"")
        for key in self._disk.keys(start, start[:-1] + b"\1"):
            yield key.removeprefix(start), self._disk.get(key)

    def describe(self, stream: str, file_id: bytes, content: bytes) -> None:
        self._unsaved[_content_key(stream, file_id)] = content

    def files(self, stream: str) -> dict[bytes, FileRead]:
        """By id, as some rollup or model of the stream has read them."""
        return {file_id: read for files in self._files_of(stream) for file_id, read in files.items()}

    def rows_counted(self, stream: str, reads: Mapping[bytes, FileRead]) -> int | None:
        """How many of a file's first rows every rollup and model has. None if they have all."""
        own = [reads.get(user.id, FileRead("")) for user in self._pipeline.users_of(stream)]
        return min((read.rows for read in own if not read.finished), default=None)

    def begin(
        self, stream: str, file_id: bytes, name: str, reads: Mapping[bytes, FileRead] | None = None
    ) -> None:
        for definition_id, read in (reads or {}).items():
            self._stored.files[definition_id][file_id] = read
        for files in self._files_of(stream):
            files.setdefault(file_id, FileRead(name)).name = name

    def read_by(self, definition_id: bytes, file_id: bytes) -> FileRead:
        return self._stored.files[definition_id][file_id]

    def reads(self, stream: str, file_id: bytes) -> dict[bytes, FileRead]:
        """By definition id, with definitions that have left the pipeline, since they may come back."""
        streams = self._pipeline.streams
        others = {user.id for name in streams if name != stream for user in self._pipeline.users_of(name)}
        return {
            d: files[file_id]
            for d, files in self._stored.files.items()
            if file_id in files and d not in others
        }

    def finish(self, stream: str, file_id: bytes) -> None:
        for files in self._files_of(stream):
            files[file_id].finished = True

    def take_changes(self) -> list[Change]:
        changes: list[Change] = [(LIST_KEY, _FORMAT.encode(self._stored)), *self._unsaved.items()]
        self._unsaved = {}
        return changes

    def warnings(self, definition: Definition) -> Iterator[str]:
        for user in users_for(definition):
            own = self._stored.files.get(user.id, {})
            for file_id, file in self.files(user.stream.name).items():
                read = own.get(file_id, FileRead(file.name))
                if not read.finished:
                    rows = f"{read.rows:,} rows of {file.name}"
                    yield f"{definition} has counted only {rows}. Run that file again."

    def _files_of(self, stream: str) -> list[dict[bytes, FileRead]]:
        return [self._stored.files.setdefault(user.id, {}) for user in self._pipeline.users_of(stream)]


def _content_key(stream: str, file_id: bytes) -> bytes:
    return _CONTENT_KEY + stream.encode() + b"\0" + file_id
