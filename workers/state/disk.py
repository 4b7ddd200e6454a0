"""Ordered keys and values in RocksDB."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Protocol, cast

import rocksdict

from sketchwood.schemas.errors import SketchwoodError

Change = tuple[bytes, bytes | None]  # None deletes

_MIB = 2**20
# These two are shared by all the databases of a process.
BLOCK_CACHE_SIZE = 32 * _MIB
MEMTABLES_SIZE = 64 * _MIB
# Reads step over deleted keys until a flush removes them, and a quiet stream rarely fills a memtable.
_FLUSH_EVERY_S = 120
_KEYS_AT_ONCE = 32  # a key comes with its value, which should still be in the cache when it is asked for


class DiskError(SketchwoodError):
    pass


class DamagedDiskError(DiskError):
    """It cannot be opened or read."""


class Disk(Protocol):
    def keys(self, start: bytes, end: bytes) -> Iterator[bytes]: ...
    def get(self, key: bytes) -> bytes: ...


class RocksDisk:
    def __init__(self, database: rocksdict.Rdict) -> None:
        self._database = database
        self._flushed_at = time.monotonic()
        self.damage: DamagedDiskError | None = None  # that a frozen disk has met, on any thread

    def keys(self, start: bytes, end: bytes) -> Iterator[bytes]:
        # Without the bound, the last step would walk over every deleted key that follows.
        bounded = rocksdict.ReadOptions()
        bounded.set_iterate_upper_bound(end)
        cursor = self._database.iter(bounded)
        cursor.seek(start)
        while cursor.valid():
            yield cursor.key()
            cursor.next()
        with _reading():
            cursor.status()

    def get(self, key: bytes) -> bytes:
        with _reading():
            value = self._database.get(key)
        if value is None:
            raise KeyError(key)
        return cast(bytes, value)

    def apply(self, changes: Iterable[Change]) -> None:
        """All or nothing."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in changes:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        try:
            self._database.write(batch)
            if time.monotonic() - self._flushed_at > _FLUSH_EVERY_S:
                self._database.flush(wait=False)
                self._flushed_at = time.monotonic()
        except Exception as error:  # rocksdict has no error class
            kind = DamagedDiskError if str(error).startswith("Corruption") else DiskError
            raise kind(f"cannot write to {self._database.path()}: {error}") from error

    def frozen(self) -> Disk:
        """The disk as it is now, whatever is written later. Any thread may read it."""
        return _FrozenDisk(self._database.iter(), self)

    def close(self) -> None:
        self._database.close()


class _FrozenDisk:
    """Reads through an iterator, because iterating over a rocksdict snapshot shows later writes."""

    def __init__(self, cursor: rocksdict.RdictIter, origin: RocksDisk) -> None:
        self._cursor, self._origin = cursor, origin
        self._lock = Lock()

    def keys(self, start: bytes, end: bytes) -> Iterator[bytes]:
        cursor = self._cursor
        while True:
            found: list[bytes] = []
            with self._lock:
                cursor.seek(start)
                while cursor.valid() and (key := cursor.key()) < end and len(found) < _KEYS_AT_ONCE:
                    found.append(key)
                    cursor.next()
                self._check()
            yield from found
            if len(found) < _KEYS_AT_ONCE:
                return
            start = found[-1] + b"\0"

    def get(self, key: bytes) -> bytes:
        with self._lock:
            self._cursor.seek(key)
            self._check()
            if not self._cursor.valid() or self._cursor.key() != key:
                raise KeyError(key)
            return cast(bytes, self._cursor.value())

    def _check(self) -> None:
        try:
            with _reading():
                self._cursor.status()
        except DamagedDiskError as error:
            self._origin.damage = error
            raise


class DiskPart:
    """The keys that begin with a prefix, without it."""

    def __init__(self, whole: RocksDisk, prefix: bytes) -> None:
        self._whole, self._prefix = whole, prefix

    def keys(self, start: bytes, end: bytes) -> Iterator[bytes]:
        prefix = self._prefix
        return (key[len(prefix) :] for key in self._whole.keys(prefix + start, prefix + end))

    def get(self, key: bytes) -> bytes:
        return self._whole.get(self._prefix + key)

    def apply(self, changes: Iterable[Change]) -> None:
        self._whole.apply((self._prefix + key, value) for key, value in changes)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DamagedDiskError(f"cannot read the local state: {error}") from error


def open_database(path: Path, *, read_only: bool = False, has_changelog: bool = False) -> rocksdict.Rdict:
    access = rocksdict.AccessType.read_only(False) if read_only else rocksdict.AccessType.read_write()
    try:
        database = rocksdict.Rdict(str(path), _options(read_only), access_type=access)
    except Exception as error:
        if "/LOCK:" in str(error):
            raise DiskError(f"{path} is in use by another process. Give each its own --state.") from error
        raise DamagedDiskError(f"cannot open {path}: {error}") from error
    writing = rocksdict.WriteOptions()
    # What a crash loses is read again from Kafka.
    writing.disable_wal = has_changelog  # type: ignore[method-assign, assignment]
    database.set_write_options(writing)
    return database


def _options(read_only: bool) -> rocksdict.Options:
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_compression_type(rocksdict.DBCompressionType.none())  # sketches are mostly hashes
    options.set_write_buffer_size(16 * _MIB)
    options.set_write_buffer_manager(_memtables())
    options.set_max_write_buffer_number(2)
    options.set_max_open_files(-1 if read_only else 128)  # an open file outlasts a writer's compaction
    options.set_keep_log_file_num(2)
    options.set_block_based_table_factory(_table_options())
    return options


@cache
def _table_options() -> rocksdict.BlockBasedOptions:
    table = rocksdict.BlockBasedOptions()
    table.set_block_cache(rocksdict.Cache(BLOCK_CACHE_SIZE))
    return table


@cache
def _memtables() -> rocksdict.WriteBufferManager:
    return rocksdict.WriteBufferManager(MEMTABLES_SIZE, False)
