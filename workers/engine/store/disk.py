"""Ordered keys and values in RocksDB."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Protocol, cast

import rocksdict

from sketchwood.schemas.errors import SketchwoodError

Change = tuple[bytes, bytes | None]  # None deletes

_MIB = 2**20
# These two are shared by all the databases of a process.
BLOCK_CACHE_SIZE = 32 * _MIB
MEMTABLES_SIZE = 128 * _MIB


class DiskError(SketchwoodError):
    pass


class Disk(Protocol):
    def keys(self, start: bytes, end: bytes) -> Iterator[bytes]: ...
    def get(self, key: bytes) -> bytes: ...


class RocksView:
    def __init__(self, source: rocksdict.Rdict | rocksdict.Snapshot) -> None:
        self._source = source

    def keys(self, start: bytes, end: bytes) -> Iterator[bytes]:
        # Without the bound, the last step would walk over every deleted key that follows.
        bounded = rocksdict.ReadOptions()
        bounded.set_iterate_upper_bound(end)
        yield from self._source.keys(from_key=start, read_opt=bounded)

    def get(self, key: bytes) -> bytes:
        return cast(bytes, self._source[key])


class RocksDisk(RocksView):
    def __init__(self, database: rocksdict.Rdict) -> None:
        super().__init__(database)
        self._database = database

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
        except Exception as error:  # rocksdict has no error class
            raise DiskError(f"cannot write to {self._database.path()}: {error}") from error

    def frozen(self) -> Disk:
        """The disk as it is now, whatever is written later."""
        return RocksView(self._database.snapshot())

    def close(self) -> None:
        self._database.close()


def open_database(path: Path, *, read_only: bool = False, has_changelog: bool = False) -> rocksdict.Rdict:
    access = rocksdict.AccessType.read_only(False) if read_only else rocksdict.AccessType.read_write()
    try:
        database = rocksdict.Rdict(str(path), _options(), access_type=access)
    except Exception as error:
        if "lock" in str(error).lower():
            raise DiskError(f"{path} is in use by another process. Give each its own --state.") from error
        raise DiskError(f"cannot open {path}: {error}") from error
    writing = rocksdict.WriteOptions()
    # What a crash loses is read again from Kafka.
    writing.disable_wal = has_changelog  # type: ignore[method-assign, assignment]
    database.set_write_options(writing)
    return database


def _options() -> rocksdict.Options:
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_compression_type(rocksdict.DBCompressionType.none())  # sketches are mostly hashes
    options.set_write_buffer_size(32 * _MIB)
    options.set_write_buffer_manager(_memtables())
    options.set_max_write_buffer_number(2)
    options.set_max_open_files(256)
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
