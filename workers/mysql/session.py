"""One client's statements. mysql-mimic keeps its variables, and we answer whatever gives rows."""

import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import Event
from typing import Any, cast

from mysql_mimic import ResultSet, Session
from mysql_mimic.errors import ErrorCode, MysqlError
from mysql_mimic.results import AllowedResult
from mysql_mimic.variables import SYSTEM_VARIABLES, GlobalVariables, SessionVariables
from sqlglot import exp
from sqlglot.errors import SqlglotError

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.parameters import Parameters
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.mysql.catalog import ask_catalog, definition_of, reads_catalog, with_probes_empty
from sketchwood.workers.mysql.functions import in_duckdb_terms
from sketchwood.workers.mysql.results import result_of, result_of_table, warnings_of
from sketchwood.workers.mysql.words import in_duckdb_words
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.syntax import parse, text_of
from sketchwood.workers.web.query_queue import QueryQueue

log = logging.getLogger(__name__)

IDLE_S = 3600
LARGEST_PACKET = 2**18
_OF_THE_SESSION = re.compile(r"(?i)\s*(SET|SHOW|USE|DESC|DESCRIBE|BEGIN|START|COMMIT|ROLLBACK|KILL|$)\b|\s*$")
_NO_SUCH_TABLE = cast(ErrorCode, 1146)  # by which SQLAlchemy knows
_VARIABLES = GlobalVariables(
    SYSTEM_VARIABLES
    | {
        "version_comment": (str, "Sketchwood", False),
        "sql_mode": (str, "", True),
        "max_allowed_packet": (int, LARGEST_PACKET, True),
        "wait_timeout": (int, IDLE_S, True),
        "interactive_timeout": (int, IDLE_S, True),
    }
)


class PipelineSession(Session):
    def __init__(
        self, direct: Direct, queue: QueryQueue, busy: Callable[[], AbstractContextManager[None]]
    ) -> None:
        super().__init__(SessionVariables(_VARIABLES))
        self._direct, self._queue, self._pipeline = direct, queue, direct.pipeline
        self._busy, self.pipeline_name = busy, direct.pipeline.name
        self.parameters: Parameters = {}  # of the statement in hand
        self.warnings: list[str] = []  # of the last query

    async def init(self, connection: Any) -> None:
        await super().init(connection)
        self.database = self._pipeline.name

    async def use(self, database: str) -> None:
        if database != self._pipeline.name:
            raise MysqlError(f'this worker runs pipeline "{self._pipeline.name}", not "{database}".')

    async def handle_query(self, sql: str, attrs: dict[str, str]) -> AllowedResult:
        try:
            if not _OF_THE_SESSION.match(text := in_duckdb_words(sql)):
                return await self._select(text)
            try:
                return await super().handle_query(sql, attrs)
            finally:
                self._stay_in_utc()
        except MysqlError:
            raise
        except (SketchwoodError, SqlglotError, RecursionError) as error:
            raise MysqlError(str(error)) from error
        except Exception as error:
            log.exception("Failed to answer a MySQL client")
            raise MysqlError("the worker failed to answer. Its log says why.") from error

    async def query(self, expression: exp.Expr, sql: str, attrs: dict[str, str]) -> AllowedResult:
        raise MysqlError(
            "send one statement at a time. None can change anything.", ErrorCode.NOT_SUPPORTED_YET
        )

    async def _static_query_middleware(self, q: Any) -> AllowedResult:
        """mysql-mimic would run it in Python, with no limits."""
        return await (
            self.query(q.expression, q.sql, {}) if isinstance(q.expression, exp.Query) else q.next()
        )

    async def _query_info_schema(self, expression: exp.Expr) -> AllowedResult:
        return await self._select(expression.sql("duckdb", identify=True))

    async def _show(self, expression: exp.Show) -> AllowedResult:
        match expression.name.upper():
            case "WARNINGS":
                return [("Warning", 1105, warning) for warning in self.warnings], ["Level", "Code", "Message"]
            case "CREATE TABLE" | "COLUMNS" as kind:
                name = expression.args["target"].name
                if name not in self._pipeline.streams:
                    raise MysqlError(f"Table '{name}' doesn't exist", _NO_SUCH_TABLE)
                if kind == "CREATE TABLE":
                    return [(name, definition_of(self._pipeline.stream(name)))], ["Table", "Create Table"]
        return await super()._show(expression)

    async def _select(self, text: str) -> ResultSet:
        parameters, self.warnings = self.parameters, []

        def work(stop: Event) -> tuple[ResultSet, list[str]]:
            try:
                statement = in_duckdb_terms(parse(text), self._pipeline.name, self._value_of)
            except RecursionError:
                raise limits.too_deep() from None
            if reads_catalog(statement):
                return result_of_table(ask_catalog(self._pipeline, statement, parameters, stop)), []
            sql = text_of(with_probes_empty(self._pipeline, statement))
            answer = self._direct.query(sql, parameters, stop)
            return result_of(answer), warnings_of(answer)

        with self._busy():
            result, self.warnings = await self._queue.run(f"{text} {parameters}", work)
        if most := self.variables.get("sql_select_limit"):  # as JDBC's setMaxRows sets it
            result.rows = cast(list[Any], result.rows)[:most]
        return result

    def _value_of(self, name: str) -> object:
        match name:
            case "database()" | "schema()":
                return self._pipeline.name
            case "user()" | "current_user()":
                return self.username
            case "connection_id()":
                return self.connection.connection_id
        value = self.variables.get_variable(name.removesuffix("()"))
        return int(value) if isinstance(value, bool) else value

    def _stay_in_utc(self) -> None:
        if str(self.variables.get("time_zone")).upper() not in ("UTC", "+00:00", "SYSTEM", "GMT"):
            self.variables.set("time_zone", "UTC")
            raise MysqlError("a session's time zone is always UTC. Use CONVERT_TZ or AT TIME ZONE.")
        self.variables.set("time_zone", "UTC")
