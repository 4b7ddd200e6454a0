"""One worker process: any of the three roles."""

import asyncio
import fcntl
import gc
import logging
import math
import resource
import shutil
import signal
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.kafka.aggregate import AggregateJob
from sketchwood.workers.kafka.ingest import IngestJob
from sketchwood.workers.kafka.job import Job
from sketchwood.workers.kafka.query import QueryRole
from sketchwood.workers.kafka.role import Role
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.kafka.standing import StandingQueries
from sketchwood.workers.kafka.status import RoleStatus, WorkerStatus
from sketchwood.workers.kafka.topics import BrokerError, TopicGoneError
from sketchwood.workers.models.saved import check_model
from sketchwood.workers.standing.runs import check_queries
from sketchwood.workers.state.disk import DamagedDiskError

log = logging.getLogger(__name__)

STUCK_AFTER_S = 180  # longer than a rebalance may take
_OPEN_FILES = 8192
_BETWEEN_RESTARTS_S = 30  # a fault that comes back sooner has not been mended


class Worker:
    def __init__(self, pipeline: Pipeline, settings: WorkerSettings, roles: Collection[str]) -> None:
        if not pipeline.definitions:
            raise SketchwoodError(f'pipeline "{pipeline.name}" has no rollup and no model: nothing to keep.')
        for definition in pipeline.definitions:
            if isinstance(definition, ModelDefinition):
                check_model(definition)  # before anything is created
        if "query" in roles:
            check_queries(pipeline)
        self.pipeline = pipeline
        self.settings = settings
        self.jobs = [job(pipeline, settings) for job in (IngestJob, AggregateJob) if job.role in roles]
        self.roles: dict[str, Role[Any]] = {}  # each job's, once its topics are there
        self.query = QueryRole(pipeline, settings) if "query" in roles else None
        self.standing = (
            StandingQueries(pipeline, settings, self.query) if self.query and pipeline.queries else None
        )

    @property
    def ready(self) -> bool:
        running = [role for role in list(self.roles.values()) if role.phase == "running"]
        return len(running) == len(self.jobs) and (self.query is None or self.query.ready)

    @property
    def alive(self) -> bool:
        """False once a role has neither taken a batch or a tick nor restored a record for a long time."""
        progress = [role.progressed_at for role in list(self.roles.values())]
        return all(time.monotonic() - at < STUCK_AFTER_S for at in progress)

    def status(self) -> WorkerStatus:
        roles = [self.roles[j.role].status if j.role in self.roles else RoleStatus(j.role) for j in self.jobs]
        if self.query:
            roles.append(RoleStatus("query", "running" if self.query.ready else "recovering"))
        return WorkerStatus(self.pipeline.name, self.alive, self.ready, roles)

    async def run(self) -> None:
        """Until SIGTERM or SIGINT. If one role fails, the others stop cleanly and its error is raised."""
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        # A batch makes tens of thousands of objects and no cycles. Collecting among them is wasted time.
        gc.freeze()
        gc.set_threshold(200_000)
        # A cheap query lets go of the GIL hundreds of times, and waits this long for a busy thread each time.
        sys.setswitchinterval(0.001)
        _allow_more_open_files()
        with _exclusive(self.settings.state, self.pipeline.name):
            running = [asyncio.ensure_future(self._run_job(job, stop)) for job in self.jobs]
            running += [asyncio.ensure_future(each.run(stop)) for each in (self.query, self.standing) if each]
            tidying = asyncio.ensure_future(_give_memory_back())
            first, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            stop.set()
            tidying.cancel()
            outcomes = await asyncio.gather(*first, *running, return_exceptions=True)
        for outcome in outcomes:
            if outcome is not None:
                raise outcome

    async def _run_job(self, job: Job[Any], stop: asyncio.Event) -> None:
        changelog = await asyncio.to_thread(job.prepare)  # a wrong address fails here, and at once
        while changelog is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
                return None
            try:
                changelog = await asyncio.to_thread(job.prepare)
            except BrokerError as error:
                log.warning("%s. Trying again.", error)
        restarted_at = -math.inf
        while True:
            try:
                self.roles[job.role] = Role(job, changelog)
                return await self.roles[job.role].run(stop)
            except (DamagedDiskError, TopicGoneError) as error:
                if time.monotonic() - restarted_at < _BETWEEN_RESTARTS_S:
                    raise
                await asyncio.to_thread(_mend, job, error)
                restarted_at = time.monotonic()


def _mend(job: Job[Any], error: SketchwoodError) -> None:
    """The role then goes on from its last checkpoint."""
    if isinstance(error, DamagedDiskError):
        log.warning("%s. Rebuilding the disk from the changelog.", error)
        shutil.rmtree(job.settings.state / job.layout.group(job.role))
    else:
        job.look_at_topics([])  # raises for those that cannot simply be made again
        log.warning("%s. Making it again.", error)
        job.prepare()


def _allow_more_open_files() -> None:
    """Each Kafka client keeps several for each broker, so a large cluster can pass the usual soft limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _give_memory_back() -> None:
    """malloc keeps what is freed between blocks still in use, so a busy process would grow for hours."""
    while True:
        since = time.process_time()
        while time.process_time() - since < 3:  # by work done, so that an idle worker stays idle
            await asyncio.sleep(2)
        pa.system_memory_pool().release_unused()


@contextmanager
def _exclusive(state: Path, pipeline: str) -> Iterator[None]:
    try:
        state.mkdir(parents=True, exist_ok=True)
        lock = (state / f"{pipeline}.lock").open("w")
    except OSError as error:
        raise SketchwoodError(f"cannot keep state in {state}: {error.strerror}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise SketchwoodError(
                f"{state} is in use by another worker. Give each its own --state."
            ) from error
        yield
