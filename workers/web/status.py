"""What this worker is doing and, if it has the query role, how far the whole pipeline has got."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from aiohttp import web

from sketchwood.schemas.definitions import Definition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Progress
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.kafka.query import NotReadyError
from sketchwood.workers.kafka.worker import Worker
from sketchwood.workers.web.routing import WORKER, reply

routes = web.RouteTableDef()


class PartitionReport(msgspec.Struct):
    """How far a partition's slowest rollup or model had got at the last checkpoint."""

    partition: int
    offset: int
    counted: int
    lag: int
    dead_letters: int
    filtered: int
    repeated: int
    too_late: int
    age_s: float


class StreamReport(msgspec.Struct):
    name: str
    topic: str
    is_join: bool = False
    partitions: list[PartitionReport] = []
    missing: list[int] = []  # partitions that have never reported, or have stopped
    errors: list[str] = []  # why queries of this stream are refused


@routes.get("/status")
async def status(request: web.Request) -> web.Response:
    worker = request.app[WORKER]
    streams = await asyncio.to_thread(stream_reports, worker)
    runs = worker.standing.latest() if worker.standing else {}
    queries = {
        name: {"at": run.at / SECOND, "state": run.state, "reason": run.reason} for name, run in runs.items()
    }
    return reply(msgspec.structs.asdict(worker.status()) | {"streams": streams, "queries": queries})


def stream_reports(worker: Worker) -> list[StreamReport] | None:
    if worker.query is not None:
        with suppress(NotReadyError), worker.query.view() as view:
            return list(_reports(worker.pipeline, view))
    return None


def _reports(pipeline: Pipeline, view: GlobalView) -> Iterator[StreamReport]:
    """A model with late labels counts the partitions of its join topic, which are not its stream's."""
    joined = [model for model in map(pipeline.model, pipeline.models) if model.sides]
    for name, stream in pipeline.streams.items():
        if definitions := [each for each in pipeline.definitions_of(name) if each not in joined]:
            yield _report(StreamReport(name, stream.topic), definitions, view)
    for model in joined:
        yield _report(StreamReport(str(model), model.join_topic, is_join=True), [model], view)


def _report(report: StreamReport, definitions: Sequence[Definition], view: GlobalView) -> StreamReport:
    heard: dict[int, list[Progress]] = {}
    too_late: Counter[int] = Counter()
    for definition in definitions:
        reports = view.reports(definition)
        for partition, latest in reports.latest.items():
            heard.setdefault(partition, []).append(latest)
            too_late[partition] = max(too_late[partition], reports.too_late(partition))
        try:
            report.missing = sorted({*report.missing, *view.coverage(definition).missing})
        except LostDataError as error:
            report.errors.append(str(error))
    report.partitions = [_slowest(heard[p], too_late[p], view.now()) for p in sorted(heard)]
    return report


def _slowest(reports: list[Progress], too_late: int, now: int) -> PartitionReport:
    return PartitionReport(
        partition=reports[0].partition,
        offset=min(report.offset for report in reports),
        counted=min(report.tally.accepted + report.tally.excluded for report in reports),
        lag=max(0, *(report.end - report.offset for report in reports)),
        dead_letters=max(report.tally.rejected for report in reports),
        filtered=min(report.tally.filtered for report in reports),
        repeated=min(report.tally.repeated for report in reports),
        too_late=too_late,
        age_s=max(0.0, *((now - report.sent_at) / SECOND for report in reports)),
    )
