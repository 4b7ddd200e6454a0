"""The DuckDB that runs one query, within its limits of time and memory."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from threading import Event, Thread
from typing import Any
from weakref import WeakValueDictionary

import duckdb
import pyarrow as pa

from sketchwood.schemas.duck import locked_connection
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.expressions import first_sentence
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.syntax import readable

HUGE_INTEGER = pa.decimal128(38, 0)  # how a HUGEINT leaves DuckDB
_WATCH_S = 0.02
_BATCH_ROWS = 1 << 17
_idle: list[duckdb.DuckDBPyConnection] = []  # slow to open. The memory limit is for each, so none is shared


class _ArrowStream:
    """Given a plain table, DuckDB would import `pyarrow.dataset`, and have Arrow apply its filters."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__()


class Database:
    def __init__(self, cursor: duckdb.DuckDBPyConnection, stop: Event) -> None:
        self._cursor, self._stop, self._deadline = cursor, stop, time.monotonic() + limits.MAX_SECONDS
        self._numbers = count()
        self._values: dict[str, Any] = {}
        self._tables: WeakValueDictionary[str, _ArrowStream] = WeakValueDictionary()

    def name(self, label: str = "") -> str:
        """A new name for a column or table, which needs no quotes."""
        return f"{re.sub(r'^[0-9]|[^A-Za-z0-9]+', '_', label[:40]).rstrip('_')}__{next(self._numbers)}"

    @property
    def must_end(self) -> bool:
        return self._stop.is_set() or time.monotonic() > self._deadline

    def check_time(self) -> None:
        if self.must_end:
            late = f"ran past the limit of {limits.MAX_SECONDS} seconds. Narrow its WHERE"
            raise SketchwoodError(f"the query {'was stopped' if self._stop.is_set() else late}.")

    def lend(self, table: pa.Table) -> str:
        """What to write after FROM to read this table."""
        self._tables[name := self.name("table")] = stream = _ArrowStream(table)
        self._cursor.register(name, stream)
        huge = [f'"{f.name}"::HUGEINT AS "{f.name}"' for f in table.schema if f.type == HUGE_INTEGER]
        return f"(SELECT * REPLACE ({', '.join(huge)}) FROM {name})" if huge else name

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Frees the tables that are lent meanwhile."""
        before = set(self._tables)
        yield
        for name in set(self._tables) - before:
            self._cursor.unregister(name)

    def run(self, sql: str) -> pa.Table:
        self.check_time()
        reader, batches = self._cursor.sql(sql).to_arrow_reader(_BATCH_ROWS), []
        held = sum(lent.table.get_total_buffer_size() for lent in self._tables.values())
        for batch in reader:
            batches.append(batch)
            if (held := held + batch.get_total_buffer_size()) > limits.MAX_HELD_BYTES:
                raise limits.too_large()
        return pa.Table.from_batches(batches, reader.schema).combine_chunks()

    def value(self, sql: str) -> Any:
        """Of a constant expression."""
        if sql not in self._values:
            self._values[sql] = self._cursor.execute(f"SELECT {sql}").fetchall()[0][0]
        return self._values[sql]


@contextmanager
def open_database(stop: Event | None) -> Iterator[Database]:
    try:
        connection = _idle.pop()
    except IndexError:
        connection = locked_connection(f"{limits.MAX_HELD_BYTES >> 20}MiB")
    cursor, has_ended = connection.cursor(), Event()
    database = Database(cursor, stop or Event())

    def watch() -> None:
        while not has_ended.wait(_WATCH_S):
            if database.must_end:
                cursor.interrupt()

    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield database
    except (duckdb.Error, OSError) as error:  # Arrow's reader passes on DuckDB's errors as OSError
        if isinstance(error, OSError) and not re.match(r"[\w ]+ Error: ", str(error)):
            raise
        database.check_time()
        if isinstance(error, duckdb.FatalException | duckdb.InternalException):
            connection = locked_connection(f"{limits.MAX_HELD_BYTES >> 20}MiB")
        if "Out of Memory" in str(error):
            raise limits.too_large() from None
        raise SketchwoodError(readable(first_sentence(error))) from error
    finally:
        has_ended.set()
        watcher.join()
        cursor.close()
        _idle.append(connection)
