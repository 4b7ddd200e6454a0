"""Whether answers are live and, if they are not, what has stopped."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from sketchwood.workers.kafka.pulse import Pulse, Silence
from sketchwood.workers.kafka.status import WorkerStatus
from sketchwood.workers.web.streams import StreamReport, is_overdue

State = Literal[
    "live", "catching up", "late", "starting", "restoring", "no topic", "stopped", "no broker", "data lost",
    "stuck", "no query role",
]  # fmt: skip

_BROKER_SILENCE_S = 7  # it is asked every second or two, and every five while the replica has a backlog
_FIRST_REPORT_S = 10


class Health(msgspec.Struct):
    state: State
    reasons: list[str] = []


def health_of(worker: WorkerStatus, streams: Sequence[StreamReport] | None, pulse: Pulse | None) -> Health:
    """The state is that of the gravest fault."""
    phases = [f"{role.role} ({role.phase})" for role in worker.roles]
    if all(role.role != "query" for role in worker.roles):
        return Health(
            "no query role", [f"This worker runs {' and '.join(phases)}. Open one that has the query role."]
        )
    if streams is None or pulse is None:
        return Health("starting", ["This worker is still reading the global state."])
    if pulse.broker_s > _BROKER_SILENCE_S:  # all else that is amiss follows from it
        return Health("no broker", ["Kafka is not answering this worker, so the lag is not known."])
    faults = list(_faults(worker, streams, pulse))
    return Health(faults[0][0] if faults else "live", [reason for _, reason in faults])


def _faults(
    worker: WorkerStatus, streams: Sequence[StreamReport], pulse: Pulse
) -> Iterator[tuple[State, str]]:
    yield from (("data lost", error) for stream in streams for error in stream.errors)
    if not worker.alive:
        yield "stuck", "One of this worker's roles has stopped making progress."
    if absent := [stream for stream in streams if stream.is_absent]:
        for stream in absent:
            yield "no topic", f'Topic "{stream.topic}", which stream {stream.name} reads, does not exist.'
        streams = [stream for stream in streams if not (stream.is_absent or stream.is_join)]
    elif unready := [role for role in worker.roles if role.phase != "running"]:
        yield from (("restoring", f"This worker's {role.role} role is {role.phase}.") for role in unready)
        return
    yield from _of_reports(streams, pulse)


def _of_reports(streams: Sequence[StreamReport], pulse: Pulse) -> Iterator[tuple[State, str]]:
    silences = [silence for own in pulse.reports.values() for silence in own.values()]
    if silences and all(is_overdue(*silence) for silence in silences):
        yield "stopped", _what_has_stopped(min(silences), pulse)
        return
    for stream in (stream for stream in streams if stream.silent):
        if any(is_overdue(*silence) for silence in silences):
            cause = "Their ingest worker, or an aggregator, has stopped."
            yield "stopped", f"{stream.name}: partitions {stream.silent} no longer report. {cause}"
        else:  # the last reports took as long, so workers may only be slow
            yield "late", f"{stream.name}: the reports of partitions {stream.silent} are overdue."
    for stream in streams:
        if unheard := [partition for partition in stream.missing if partition not in stream.silent]:
            is_idle = pulse.ingest_s - pulse.broker_s > _FIRST_REPORT_S
            cause = "No ingest worker is running." if is_idle else "Workers are starting, or missing."
            reason = f"{stream.name}: partitions {unheard} have not reported yet. {cause}"
            yield "stopped" if is_idle else "starting", reason
        elif stream.is_behind and not stream.silent:
            yield "catching up", f"{stream.name}: answers lack records that are still to be read."


def _what_has_stopped(newest: Silence, pulse: Pulse) -> str:
    """Ingest writes to the merge topic even when idle, and reports come from there through the aggregator."""
    if is_overdue(pulse.ingest_s - pulse.broker_s, newest.usual_s):
        return "Ingest has stopped: no worker is reading the input."
    if is_overdue(newest.seconds - pulse.ingest_s, newest.usual_s):
        return "The aggregator has stopped: ingest is sending counts, and no worker is adding them up."
    return "No partition is reporting: ingest, the aggregator or Kafka has stopped."
