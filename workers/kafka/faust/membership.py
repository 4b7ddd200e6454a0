"""A role's `GroupMembership`: a Faust app with one table, and one agent that gets an event a batch."""

import asyncio
from contextlib import closing
from typing import Any, Generic, cast

from aiokafka.errors import InvalidSessionTimeoutError
from faust import StreamT
from faust.tables.manager import TableManager

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.faust.app import build_app, refusal_of
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.kafka.ownership import E, GroupListener
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.kafka.topics import BrokerError, Topic


class FaustMembership(Generic[E]):
    def __init__(
        self,
        layout: Layout,
        role: str,
        changelog: Topic,
        settings: WorkerSettings,
        listener: GroupListener[E],
    ) -> None:
        self._role, self._listener = role, listener
        self._app, table = build_app(layout.group(role), role, changelog, settings)
        self.tables = table.slots
        self._channel: Any = self._app.channel(maxsize=1)
        self._app.agent(self._channel, name=role)(self._agent)
        self._app.on_partitions_revoked.connect(self._on_revoked)
        self._app.on_partitions_assigned.connect(self._on_assigned)
        table.on_recover(listener.on_recovered)

    @property
    def owned(self) -> list[int]:
        return sorted(tp.partition for tp in self._app.assignor.assigned_actives())

    @property
    def records_to_restore(self) -> int:
        return cast(TableManager, self._app.tables).recovery.active_remaining_total()

    async def run(self) -> None:
        starting = asyncio.ensure_future(self._app.start())  # it does not end while the broker refuses
        try:
            while not (cause := self._app.crash_reason or refusal_of(self._app)):
                if starting.done():
                    starting.result()
                await asyncio.sleep(1)
        finally:
            starting.cancel()
        if isinstance(cause, SketchwoodError):
            raise cause
        if isinstance(cause, InvalidSessionTimeoutError):
            raise SketchwoodError(
                f"the broker refuses a session timeout of {self._app.conf.broker_session_timeout:g} s. Set "
                "--session-timeout between its group.min.session.timeout.ms and group.max.session.timeout.ms."
            )
        raise BrokerError(f'the {self._role} role cannot stay in group "{self._app.conf.id}": {cause!r}')

    async def deliver(self, event: E) -> None:
        await self._channel.put(event)

    async def leave(self) -> None:
        with closing(self.tables):
            await self._app.stop()

    async def _agent(self, events: StreamT[E]) -> None:
        async for event in events:
            await self._listener.on_event(event)

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        await self._listener.on_revoked()

    async def _on_assigned(self, *_: Any, **__: Any) -> None:
        await self._listener.on_assigned()
