"""mysql-mimic's connection, with a login that holds, bound parameters and a count of warnings."""

from typing import Any

from mysql_mimic import IdentityProvider, NativePasswordAuthPlugin, User
from mysql_mimic.connection import Connection
from mysql_mimic.errors import ErrorCode, MysqlError
from mysql_mimic.prepared import PreparedStatement

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.mysql.parameters import Binding
from sketchwood.workers.mysql.session import LARGEST_PACKET, PipelineSession
from sketchwood.workers.mysql.words import count_parameters

_MOST_STATEMENTS = 256


class RefusedError(ConnectionError):
    """The client has been told."""


class _AnyPassword(NativePasswordAuthPlugin):
    def password_matches(self, user: User, scramble: bytes, nonce: bytes) -> bool:
        return True


class TokenAsPassword(IdentityProvider):
    """For any user name."""

    def __init__(self, token: str | None) -> None:
        self._hashed = token and NativePasswordAuthPlugin.create_auth_string(token)

    def get_plugins(self) -> list[NativePasswordAuthPlugin]:
        return [NativePasswordAuthPlugin() if self._hashed else _AnyPassword()]

    async def get_user(self, username: str) -> User:
        return User(username, self._hashed, NativePasswordAuthPlugin.name)


class PipelineConnection(Connection):
    session: PipelineSession

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._bindings: dict[int, Binding] = {}

    async def authenticate(self, *arguments: Any, **settings: Any) -> None:
        """mysql-mimic reports a refusal, and then takes the client's commands all the same."""
        self.session.username = None
        if self.ssl and self.stream.writer.get_extra_info("ssl_object") is None:
            await self._refuse("this worker answers only over TLS.")
        if self.session.database not in (None, "", self.session.pipeline_name):
            await self._refuse(f'this worker does not run a pipeline "{self.session.database}".')
        await super().authenticate(*arguments, **settings)
        if self.session.username is None:
            await self._refuse(None)

    async def handle_stmt_prepare(self, data: bytes) -> None:
        if len(self._bindings) >= _MOST_STATEMENTS:
            raise MysqlError(f"a connection may have {_MOST_STATEMENTS} prepared statements. Close some.")
        sql = self.client_charset.decode(data)
        try:
            statement = PreparedStatement(next(self.prepared_stmt_seq), sql, count_parameters(sql))
        except SketchwoodError as error:
            raise MysqlError(str(error)) from error
        for packet in self.com_stmt_prepare_response(statement):
            await self.stream.write(packet, drain=False)
        await self.stream.drain()
        self._bindings[statement.stmt_id] = Binding(statement.num_params)
        self.prepared_stmts[statement.stmt_id] = PreparedStatement(statement.stmt_id, sql, 0)

    async def handle_stmt_send_long_data(self, data: bytes) -> None:
        if sum(len(v) for each in self._bindings.values() for v in each.sent_ahead.values()) > LARGEST_PACKET:
            await self._refuse("the statement's parameters are too long.")
        sent, position = self._binding(data).sent_ahead, int.from_bytes(data[4:6], "little")
        sent[position] = sent.get(position, b"") + data[6:]

    async def handle_stmt_execute(self, data: bytes) -> None:
        try:
            self.session.parameters = self._binding(data).read(data[9:])
            # With no cursor, which a server may decline: mysql-mimic's loses a row at each fetch.
            await super().handle_stmt_execute(data[:4] + b"\0" + data[5:9])
        except SketchwoodError as error:
            raise MysqlError(str(error)) from error
        finally:
            self.session.parameters = {}

    async def handle_stmt_close(self, data: bytes) -> None:
        self._bindings.pop(int.from_bytes(data[:4], "little"), None)
        await super().handle_stmt_close(data)

    def eof(self, **fields: Any) -> bytes:
        return super().eof(**fields | {"warnings": len(self.session.warnings)})

    def _binding(self, data: bytes) -> Binding:
        return self._bindings[self.get_stmt(int.from_bytes(data[:4], "little")).stmt_id]

    async def _refuse(self, message: str | None) -> None:
        if message:
            await self.stream.write(self.error(msg=message, code=ErrorCode.ACCESS_DENIED_ERROR))
        self.stream.writer.close()
        raise RefusedError
