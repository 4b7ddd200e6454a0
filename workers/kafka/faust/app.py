"""A Faust app that subscribes to its table's changelog alone, and so decides who owns which slot."""

import asyncio
import os
import shutil
import socket
import time
from functools import partial
from typing import Any, cast

import faust
from aiokafka import client
from faust.assignor import PartitionAssignor
from faust.tables import TableManager
from faust.transport.drivers import aiokafka
from mode.threads import WorkerThread

from sketchwood.workers.kafka.faust.credentials import credentials_of
from sketchwood.workers.kafka.faust.table import FAUST_LOG, SlotTable
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.kafka.topics import Topic

# aiokafka has no setting for this. The broker would make a deleted changelog again, with its own defaults.
client.MetadataRequest = partial(client.MetadataRequest, allow_auto_topic_creation=False)

# Faust fetches nothing once its tables are restored. aiokafka takes that for a stall, and leaves the group.
_NEVER_S = 1e10


def build_app(
    group: str, role: str, changelog: Topic, settings: WorkerSettings
) -> tuple[faust.App, SlotTable]:
    # The folder is named for the topic's id, so that a disk is never used with a recreated changelog.
    folder = settings.state / group / f"slots-{changelog.id.encode().hex()}"
    for other in folder.parent.glob("*"):
        if other != folder:
            shutil.rmtree(other)
    passed = settings.connection.passed
    app = faust.App(
        group,
        broker=[f"kafka://{address}" for address in settings.connection.addresses],
        broker_client_id=f"sketchwood-{socket.gethostname()}-{os.getpid()}",  # `status` shows it
        broker_credentials=credentials_of(settings.connection),
        broker_session_timeout=settings.session_timeout_s,
        broker_heartbeat_interval=passed.seconds("heartbeat.interval.ms", 1),
        broker_max_poll_interval=_NEVER_S,
        broker_request_timeout=max(passed.seconds("request.timeout.ms", 30), settings.session_timeout_s),
        consumer_connections_max_idle_ms=passed.for_aiokafka["connections_max_idle_ms"],
        consumer_metadata_max_age_ms=passed.for_aiokafka["metadata_max_age_ms"],
        datadir=folder,
        loop=asyncio.get_running_loop(),
        recovery_consistency_check=False,  # a disk ahead of its changelog is rebuilt, not a crash
        store="rocksdb://",
        stream_buffer_maxsize=64,
        stream_wait_empty=False,  # no offsets are committed through Faust
        table_standby_replicas=settings.standbys,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        TableManager=_TableManager,
        PartitionAssignor=PartitionAssignor if changelog.id else _EmbeddedBrokerAssignor,
    )
    app.boot_strategy.enable_kafka_producer = False
    app.transport.Consumer = _Consumer  # type: ignore[misc]
    topic = app.topic(
        changelog.name, key_serializer="raw", value_serializer="raw", acks=False, allow_empty=True
    )
    table = SlotTable(
        app, name=role, key_type=bytes, value_type=bytes, changelog_topic=topic, recovery_buffer_size=32
    )
    app.tables.add(table)
    return app, table


def refusal_of(app: faust.App) -> Exception | None:
    return cast(_ConsumerThread, cast(_Consumer, app.consumer)._thread).refusal


class _TableManager(TableManager):
    logger = FAUST_LOG

    async def on_start(self) -> None:
        """Faust first waits a second for more tables to be declared."""
        await self._update_channels()
        await self.recovery.start()


class _DaemonThread(WorkerThread):
    """Faust never ends a thread that it was stopped while starting, and the process could not exit."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _ConsumerThread(aiokafka.AIOKafkaConsumerThread):
    logger = FAUST_LOG
    Worker = _DaemonThread

    def _create_worker_consumer(self, transport: aiokafka.Transport) -> Any:
        """Each step of a recovery queues behind an idle fetch, which Faust makes wait 1.5 s."""
        consumer = super()._create_worker_consumer(transport)
        consumer._fetch_max_wait_ms = 500
        return consumer

    @property
    def refusal(self) -> Exception | None:
        """Why the broker will not have us in the group. aiokafka keeps that for a fetch that never comes."""
        coordinator = getattr(self._consumer, "_coordinator", None)
        return getattr(coordinator, "_pending_exception", None)

    def close(self) -> None:
        """Faust calls this if a rebalance comes while it stops, and then never leaves the group."""


class _Consumer(aiokafka.Consumer):
    logger = FAUST_LOG

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)


class _EmbeddedBrokerAssignor(PartitionAssignor):
    def assign(self, *args, **kwargs):  # type: ignore[no-untyped-def]
        """librdkafka's mock cluster never answers a member whose SyncGroup comes after the leader's."""
        time.sleep(0.5)
        return super().assign(*args, **kwargs)
