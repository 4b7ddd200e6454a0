"""A pipeline's own topics and groups."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from sketchwood.schemas.dead_letters import dead_letter_topic, receipts_topic
from sketchwood.schemas.definitions import SHARDS, Definition
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.state import keys

MERGE_PARTITIONS = SHARDS

_MIB = 2**20
# Only closed segments are compacted. Small ones keep a restore in proportion to the state, not to its age.
CHANGELOG_SETTINGS = {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 * _MIB),
    "segment.ms": str(10 * 60 * 1000),
    "min.cleanable.dirty.ratio": "0.3",
    "delete.retention.ms": str(10 * 60 * 1000),
    "max.message.bytes": str(8 * _MIB),
}
MERGE_SETTINGS = {
    "cleanup.policy": "delete",
    "retention.ms": str(24 * 3600 * 1000),
    "retention.bytes": str(10_240 * _MIB),
    "segment.bytes": str(256 * _MIB),
    "max.message.bytes": str(8 * _MIB),
}
LARGEST_RECORD = 100 * _MIB  # a broker's default limit on a request
USUAL_LARGEST_RECORD = 1_000_000  # any broker takes this much
KEPT_FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}
DEAD_LETTER_SETTINGS = {"cleanup.policy": "delete", "max.message.bytes": str(LARGEST_RECORD)} | KEPT_FOR_EVER
RECEIPT_SETTINGS = {"cleanup.policy": "compact"}
JOIN_SETTINGS = {
    "cleanup.policy": "delete",
    "retention.ms": str(7 * 24 * 3600 * 1000),
    "message.timestamp.type": "LogAppendTime",  # the clock by which waiting rows expire
    "max.message.bytes": str(LARGEST_RECORD),
}
UPDATES_SETTINGS = CHANGELOG_SETTINGS | {"max.message.bytes": str(LARGEST_RECORD)}


@dataclass(frozen=True)
class Layout:
    pipeline: str

    def group(self, role: str) -> str:
        return f"{self.pipeline}.{role}"

    def offsets_group(self, role: str) -> str:
        """Holds a role's offsets for lag tools. Workers never read them back."""
        return f"{self.pipeline}.{role}-offsets"

    def changelog(self, role: str) -> str:
        return f"{self.pipeline}.{role}-changelog"

    @property
    def merge(self) -> str:
        return f"{self.pipeline}.merge"


def merge_partition(definition_id: bytes, shard: int) -> int:
    """Also the shard's partition of the aggregator's changelog."""
    return (zlib.crc32(definition_id) + shard) % MERGE_PARTITIONS


def merge_partitions(pipeline: Pipeline) -> set[int]:
    """Those in use."""
    return set(shard_stores(pipeline.definitions).values())


def shard_stores(definitions: Iterable[Definition]) -> dict[bytes, int]:
    """The aggregator's stores, each with its partition of the changelog."""
    return {keys.shard_store(d.id, n): merge_partition(d.id, n) for d in definitions for n in range(d.shards)}


def own_topics(pipeline: Pipeline) -> list[str]:
    """Those that workers create for themselves. Models' `output` topics are the user's."""
    layout = Layout(pipeline.name)
    models = [pipeline.model(name) for name in pipeline.models]
    return [
        layout.changelog("ingest"),
        layout.merge,
        layout.changelog("aggregate"),
        dead_letter_topic(pipeline.name),
        receipts_topic(pipeline.name),
        *{topic for model in models for topic in (model.drift_topic, model.updates_topic)},
        *(model.join_topic for model in models if model.sides),
    ]
