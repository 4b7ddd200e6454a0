"""What this worker is doing and, if it has the query role, how far the whole pipeline has got."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from aiohttp import web

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Progress
from sketchwood.workers.engine.global_view import GlobalView
from sketchwood.workers.kafka.query import NotReadyError
from sketchwood.workers.kafka.worker import Worker
from sketchwood.workers.web.api import WORKER, reply

routes = web.RouteTableDef()


class PartitionReport(msgspec.Struct):
    """As of the partition's last checkpoint, and of its slowest rollup or model."""

    partition: int
    offset: int
    counted: int
    lag: int
    dead_letters: int
    too_late: int
    age_s: float


class StreamReport(msgspec.Struct):
    name: str
    topic: str
    partitions: list[PartitionReport]
    missing: list[int]  # partitions not heard from
    errors: list[str]  # why queries of this stream are refused


@routes.get("/status")
async def status(request: web.Request) -> web.Response:
    worker = request.app[WORKER]
    streams = await asyncio.to_thread(stream_reports, worker)
    return reply(msgspec.structs.asdict(worker.status()) | {"streams": streams})


def stream_reports(worker: Worker) -> list[StreamReport] | None:
    if worker.query is not None:
        with suppress(NotReadyError), worker.query.view() as view:
            return list(_reports(worker.pipeline, view))
    return None


def _reports(pipeline: Pipeline, view: GlobalView) -> Iterator[StreamReport]:
    for name, stream in pipeline.streams.items():
        heard: dict[int, list[Progress]] = {}
        missing, errors = set[int](), []
        for definition in pipeline.definitions_of(name):
            for partition, each in view.state(definition).heard.items():
                heard.setdefault(partition, []).append(each.latest)
            try:
                missing.update(view.coverage(definition).missing)
            except LostDataError as error:
                errors.append(str(error))
        partitions = [_slowest(heard[partition], view.now()) for partition in sorted(heard)]
        yield StreamReport(name, stream.topic, partitions, sorted(missing), errors)


def _slowest(reports: list[Progress], now: int) -> PartitionReport:
    return PartitionReport(
        partition=reports[0].partition,
        offset=min(report.offset for report in reports),
        counted=min(report.tally.accepted for report in reports),
        lag=max(0, *(report.end - report.offset for report in reports)),
        dead_letters=max(report.tally.rejected for report in reports),
        too_late=max(report.tally.too_late for report in reports),
        age_s=max(0.0, *((now - report.sent_at) / SECOND for report in reports)),
    )
