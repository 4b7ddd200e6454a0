"""Runs the standing queries, on one of the workers that have the query role."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, TopicPartition

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.standing_query import StandingQuery
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.kafka.file_sender import FileSender
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.kafka.query import QueryRole
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.kafka.topics import BrokerError, Topics
from sketchwood.workers.standing.runs import Run, run_query

log = logging.getLogger(__name__)

_TICK_S = 0.2
_GRACE = 30 * SECOND  # the longest that a query may take
_SAID = {"current": "current again", "behind": "waiting", "lost": "waiting", "failed": "failing"}
_REFUSALS = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.INVALID_SESSION_TIMEOUT)


class _Election:
    """A group that subscribes to the aggregator's changelog, and reads nothing. Partition 0's owner leads."""

    def __init__(self, layout: Layout, settings: WorkerSettings) -> None:
        self._group = layout.group("queries")
        membership = {
            "group.id": self._group,
            "enable.auto.commit": False,
            "session.timeout.ms": round(settings.session_timeout_s * 1000),
            "heartbeat.interval.ms": 1000,
        }
        self._consumer = Consumer(settings.connection.client_config(membership))
        self.is_won = False
        self._consumer.subscribe([layout.changelog("aggregate")], self._on_assigned, self._on_revoked)

    def poll(self, timeout_s: float) -> bool:
        message = self._consumer.poll(timeout_s)
        if message is not None and (error := message.error()) and error.code() in _REFUSALS:
            raise BrokerError(f'cannot join group "{self._group}": {error.str()}')
        return self.is_won

    def close(self) -> None:
        self._consumer.close()

    def _on_assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])
        self.is_won = any(each.partition == 0 for each in partitions)

    def _on_revoked(self, *_: object) -> None:
        self.is_won = False


class StandingQueries:
    def __init__(self, pipeline: Pipeline, settings: WorkerSettings, role: QueryRole) -> None:
        self._pipeline, self._settings, self._role = pipeline, settings, role
        self._runs: dict[str, Run] = {}
        self._topics = Topics(settings.connection)
        self._sender: FileSender | None = None

    def latest(self) -> dict[str, Run]:
        """Empty on a worker that does not run them. A run is left out once the next is long overdue."""
        queries, now = self._pipeline.queries, wall_clock()
        return {
            name: run
            for name, run in dict(self._runs).items()
            if now - run.at < 2 * queries[name].every + _GRACE
        }

    async def run(self, stop: asyncio.Event) -> None:
        await asyncio.to_thread(self._serve, stop.is_set)

    def _serve(self, is_stopping: Callable[[], bool]) -> None:
        while not (self._role.ready or is_stopping()):
            time.sleep(_TICK_S)
        for query in self._pipeline.queries.values():
            if query.output:
                self._topics.ensure(query.output, 1)
        with closing(_Election(Layout(self._pipeline.name), self._settings)) as election:
            while not is_stopping():
                if not election.poll(_TICK_S):
                    self._runs = {}
                elif due := self._longest_due():
                    self._run(due, election)

    def _longest_due(self) -> StandingQuery | None:
        """A query is due once in each `every`, counted from the epoch."""
        now, ran = wall_clock(), {name: run.at for name, run in self._runs.items()}
        due = [q for q in self._pipeline.queries.values() if ran.get(q.name, 0) // q.every != now // q.every]
        return min(due, key=lambda query: ran.get(query.name, 0), default=None)

    def _run(self, query: StandingQuery, election: _Election) -> None:
        run = run_query(query, self._ask, wall_clock())
        if not election.poll(0):  # another worker has taken over meanwhile
            return
        if run.answer is not None and query.output:
            try:
                self._publish(query.name, query.output, run.at, run.answer)
            except BrokerError as error:
                self._sender = None  # it may hold on to a topic that has been deleted
                run = Run(run.at, "failed", str(error))
        before = self._runs.get(query.name)
        if run.state != (before.state if before else "current"):
            log.warning("queries.%s is %s. %s", query.name, _SAID[run.state], run.reason or "")
        self._runs[query.name] = run

    def _ask(self, sql: str) -> Answer:
        from sketchwood.workers.sql import answer

        with self._role.view() as view:
            return answer(self._pipeline, view, sql)

    def _publish(self, name: str, topic: str, at: int, answer: Answer) -> None:
        from sketchwood.workers.standing.records import records_of

        self._topics.ensure(topic, 1)
        records = [(key, value, None) for key, value in records_of(name, at, answer)]
        self._sender = self._sender or FileSender(self._settings.connection, "zstd")
        self._sender.send(topic, records, [0] * len(records), by_key=True)
        self._sender.finish()
