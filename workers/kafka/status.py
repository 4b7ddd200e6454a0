"""What a worker is doing, for probes, metrics and people."""

from typing import Literal

import msgspec

from sketchwood.schemas.snapshots import Tally

Phase = Literal["waiting", "joining", "recovering", "positioning", "running"]


class PartitionStatus(msgspec.Struct):
    topic: str
    partition: int
    offset: int  # the next to read
    end: int
    lag: int
    tallies: dict[str, Tally]  # by stream, since the pipeline began. Empty for the merge topic


class RoleStatus(msgspec.Struct):
    """Counters start at 0 with the process."""

    role: str
    phase: Phase = "waiting"
    slots: list[int] = []
    partitions: list[PartitionStatus] = []
    records_read: int = 0
    checkpoints: int = 0
    checkpointed_at: float | None = None  # seconds since the epoch
    checkpoint_seconds: float = 0.0  # of the last one
    checkpoint_bytes: int = 0
    bytes_written: int = 0  # to the changelog and the merge topic
    records_restored: int = 0
    records_to_restore: int = 0


class WorkerStatus(msgspec.Struct):
    pipeline: str
    alive: bool
    ready: bool
    roles: list[RoleStatus]
