"""The query role: a replica that follows the aggregator's changelog, on a thread of its own."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.kafka.aggregate import AggregateJob
from sketchwood.workers.kafka.follower import Follower
from sketchwood.workers.kafka.pulse import Pulse
from sketchwood.workers.kafka.settings import WorkerSettings

log = logging.getLogger(__name__)


class NotReadyError(SketchwoodError):
    pass


class QueryRole:
    def __init__(self, pipeline: Pipeline, settings: WorkerSettings) -> None:
        self._pipeline = pipeline
        self._settings = settings
        self._follower: Follower | None = None

    @property
    def ready(self) -> bool:
        return self._follower is not None and self._follower.ready

    @contextmanager
    def view(self) -> Iterator[GlobalView]:
        if self._follower is None or not self._follower.ready:
            raise NotReadyError("this worker is still reading the global state. Try again in a moment.")
        yield self._follower.view()

    def pulse(self) -> Pulse | None:
        return follower.pulse() if (follower := self._follower) else None

    async def run(self, stop: asyncio.Event) -> None:
        await asyncio.to_thread(self._follow, stop)

    def _follow(self, stop: asyncio.Event) -> None:
        pipeline, settings = self._pipeline, self._settings
        AggregateJob(pipeline, settings).prepare()
        folder = settings.state / f"{pipeline.name}.query"
        with closing(Follower(pipeline, settings.connection, folder)) as self._follower:
            while not stop.is_set():
                was_ready = self.ready
                self._follower.poll(1 if was_ready else 0)
                if self.ready and not was_ready:
                    log.info("The query role is running. It read %d records.", self._follower.records_read)
            self._follower = None
