"""Prometheus metrics. They are read when scraped, so they cost the agents nothing."""

import asyncio
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.registry import Collector

from sketchwood.schemas.errors import LostDataError
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.kafka.query import NotReadyError
from sketchwood.workers.kafka.status import RoleStatus
from sketchwood.workers.kafka.worker import Worker
from sketchwood.workers.web.routing import route_of
from sketchwood.workers.web.streams import stream_reports

# Each name follows "sketchwood_". Those that end in _total are counters.
_HELP = {
    "ready": "1 once every role of this worker is running.",
    "disk_free_bytes": "Free space where the state is kept.",
    "disk_size_bytes": "Size of the volume where the state is kept.",
    "role_running": "1 while a role is running, 0 while it joins or restores.",
    "slots": "Slots that a role owns.",
    "records_read_total": "Records read: input by ingest, merge records by the aggregator.",
    "lag_records": "Records of an owned partition that are not yet read.",
    "dead_letters_total": "Records of an owned partition that could not be read.",
    "filtered_rows_total": "Rows of an owned partition that the stream's `where` left out.",
    "repeated_rows_total": "Rows of an owned partition that `unique` left out.",
    "checkpoints_total": "Checkpoints made.",
    "checkpoint_age_seconds": "Time since the last checkpoint.",
    "checkpoint_duration_seconds": "Time that the last checkpoint took.",
    "checkpoint_size_bytes": "Bytes that the last checkpoint sent.",
    "written_bytes_total": "Bytes sent to the changelog and the merge topic.",
    "restored_records_total": "Changelog records restored.",
    "restore_remaining_records": "Changelog records that a restore has still to read.",
    "answer_age_seconds": "Time since the least recent partition of a stream reported.",
    "partitions_missing": "Partitions of a stream that have never reported, or have stopped.",
    "data_lost": "1 if queries of a stream are refused because input or state is lost.",
    "too_late_rows_total": "Rows that came after their bucket had expired, in their partition or another.",
    "query_current": "1 if a standing query's last run gave an answer, and 0 if it waits or fails.",
    "query_value": "A number in a standing query's answer.",
    "query_lower_bound": "Its lower bound, which is the number itself if that is exact.",
    "query_upper_bound": "Its upper bound.",
    "model_rows_total": "Rows that a model has learned.",
    "model_accuracy_ratio": "Test-then-train accuracy over all rows.",
    "model_recent_accuracy_ratio": "Test-then-train accuracy over each partition's latest rows.",
    "model_recent_log_loss": "A classifier's log loss over its latest rows.",
    "model_recent_constant_log_loss": "That of the classes' shares alone, over the same rows.",
    "model_recent_pr_auc_ratio": "The area under its precision-recall curve, over the same rows.",
    "model_drift_events_total": "Times that a model has reacted to drift.",
}
_MODEL_KEYS = {
    "model_rows_total": "seen",
    "model_accuracy_ratio": "accuracy",
    "model_recent_accuracy_ratio": "recent_accuracy",
    "model_recent_log_loss": "recent_log_loss",
    "model_recent_constant_log_loss": "recent_constant_log_loss",
    "model_recent_pr_auc_ratio": "recent_pr_auc",
    "model_drift_events_total": "drift_count",
}
_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5, 30)

Sample = tuple[str, dict[str, str], float]


class Metrics(Collector):
    def __init__(self, worker: Worker) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._worker = worker
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._requests = Histogram(
            "sketchwood_http_request_duration_seconds",
            "Time taken to answer requests.",
            ["pipeline", "route", "status"],
            buckets=_BUCKETS_S,
            registry=self.registry,
        )

    @web.middleware
    async def time_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        started = time.perf_counter()
        response = await handler(request)
        timer = self._requests.labels(self._worker.pipeline.name, route_of(request), response.status)
        timer.observe(time.perf_counter() - started)
        return response

    def collect(self) -> list[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in (
            *_of_worker(self._worker),
            *_of_pipeline(self._worker),
            *_of_queries(self._worker),
        ):
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(f"sketchwood_{name.removesuffix('_total')}", _HELP[name], kind)
            families[name].add_sample(
                f"sketchwood_{name}", {"pipeline": self._worker.pipeline.name} | labels, value
            )
        return list(families.values())


METRICS = web.AppKey("metrics", Metrics)
routes = web.RouteTableDef()


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    text = await asyncio.to_thread(generate_latest, request.app[METRICS].registry)
    return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def _of_worker(worker: Worker) -> Iterator[Sample]:
    status = worker.status()
    yield "ready", {}, status.ready
    with suppress(FileNotFoundError):
        disk = shutil.disk_usage(worker.settings.state)
        yield "disk_free_bytes", {}, disk.free
        yield "disk_size_bytes", {}, disk.total
    for role in status.roles:
        yield "role_running", {"role": role.role}, role.phase == "running"
        if role.role != "query":
            yield from _of_agent(role)


def _of_agent(role: RoleStatus) -> Iterator[Sample]:
    labels = {"role": role.role}
    yield "slots", labels, len(role.slots)
    yield "records_read_total", labels, role.records_read
    yield "checkpoints_total", labels, role.checkpoints
    yield "written_bytes_total", labels, role.bytes_written
    yield "restored_records_total", labels, role.records_restored
    yield "restore_remaining_records", labels, role.records_to_restore
    if role.checkpointed_at is not None and role.partitions:
        yield "checkpoint_age_seconds", labels, max(0.0, time.time() - role.checkpointed_at)
        yield "checkpoint_duration_seconds", labels, role.checkpoint_seconds
        yield "checkpoint_size_bytes", labels, role.checkpoint_bytes
    for owned in role.partitions:
        partition = {"partition": str(owned.partition)}
        yield "lag_records", labels | {"topic": owned.topic} | partition, owned.lag
        for stream, tally in owned.tallies.items():
            yield "dead_letters_total", {"stream": stream} | partition, tally.rejected
            yield "filtered_rows_total", {"stream": stream} | partition, tally.filtered
            yield "repeated_rows_total", {"stream": stream} | partition, tally.repeated


def _of_pipeline(worker: Worker) -> Iterator[Sample]:
    """The metrics of the whole pipeline, which every worker with the query role reports alike."""
    if worker.query is None:
        return
    for stream in stream_reports(worker) or ():
        labels = {"stream": stream.name}
        yield "partitions_missing", labels, len(stream.missing)
        yield "data_lost", labels, bool(stream.errors)
        if stream.partitions:
            yield "answer_age_seconds", labels, max(partition.age_s for partition in stream.partitions)
        for report in stream.partitions:
            yield "too_late_rows_total", labels | {"partition": str(report.partition)}, report.too_late
    for model in worker.pipeline.models:
        with suppress(NotReadyError, LostDataError):
            description = Direct(worker.pipeline, worker.query.view).describe(model)
            recent = {f"recent_{key}": value for key, value in description.get("recent", {}).items()}
            for name, key in _MODEL_KEYS.items():
                if (value := (description | recent).get(key)) is not None:
                    yield name, {"model": model}, value


def _of_queries(worker: Worker) -> Iterator[Sample]:
    """From the one worker that runs them."""
    for name, run in worker.standing.latest().items() if worker.standing else ():
        yield "query_current", {"query": name}, run.state == "current"
        for labels, *numbers in run.series:
            for metric, number in zip(("value", "lower_bound", "upper_bound"), numbers, strict=True):
                yield f"query_{metric}", {"query": name} | labels, number
