"""The DuckDB that runs one query, within its limits of time and memory."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from threading import Event, Thread
from typing import Any

import duckdb
import pyarrow as pa

from sketchwood.schemas.duck import locked_connection
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.expressions import first_sentence
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.syntax import readable

HUGE_INTEGER = pa.decimal128(38, 0)  # how a HUGEINT leaves DuckDB
_TABLE = re.compile(r"table__\d+")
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
        self.lent: dict[str, pa.Table] = {}
        self._unregistered: dict[str, pa.Table] = {}
        self._held = 0  # bytes of results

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
        name = self.name("table")
        huge = [
            f"{field.name}::HUGEINT AS {field.name}" for field in table.schema if field.type == HUGE_INTEGER
        ]
        source = f"(SELECT * REPLACE ({', '.join(huge)}) FROM {name})" if huge else name
        self.lent[source] = self._unregistered[name] = table
        return source

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Frees the tables that are lent meanwhile."""
        lent, held = dict(self.lent), self._held
        yield
        for name in _TABLE.findall(" ".join(self.lent.keys() - lent.keys())):
            if self._unregistered.pop(name, None) is None:
                self._cursor.unregister(name)
        self.lent, self._held = lent, held

    def run(self, sql: str) -> pa.Table:
        reader, batches = self._cursor.sql(self._prepared(sql)).to_arrow_reader(_BATCH_ROWS), []
        for batch in reader:
            batches.append(batch)
            self._held += batch.get_total_buffer_size()
            if self._held > limits.MAX_HELD_BYTES:
                raise limits.too_large()
        return pa.Table.from_batches(batches, reader.schema).combine_chunks()

    def _prepared(self, sql: str) -> str:
        """Registering a table takes time, and many are never read."""
        self.check_time()
        for name in self._unregistered.keys() & _TABLE.findall(sql):
            self._cursor.register(name, _ArrowStream(self._unregistered.pop(name)))
        return sql

    def value(self, sql: str) -> Any:
        """Of a constant expression."""
        if sql not in self._values:
            self._values[sql] = self._cursor.execute(self._prepared(f"SELECT {sql}")).fetchall()[0][0]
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
