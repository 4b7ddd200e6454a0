"""The partitions' reports that every shard of a rollup or model has caught up with."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sketchwood.schemas.snapshots import Progress
from sketchwood.workers.agents.aggregate.state import AggregateState, Heard


@dataclass(frozen=True)
class Reports:
    """The mappings go by partition."""

    latest: Mapping[int, Progress]
    ahead: Mapping[int, float]  # records past the report that some cells have, and others lack
    late: Mapping[int, int]  # rows that only another partition's horizon left out
    short: Sequence[int]  # partitions of which the aggregator has missed something
    partitions: int
    horizon: int | None
    topic_id: str | None
    mixed_topics: bool
    mixed_histories: bool

    def too_late(self, partition: int) -> int:
        return self.latest[partition].tally.too_late + self.late[partition]


def agreed_by(shards: Sequence[AggregateState]) -> Reports:
    known = sorted({partition for shard in shards for partition in shard.heard})
    heard = {p: [shard.heard.get(p) or Heard(b"") for shard in shards] for p in known}
    is_rebuilding = any(shard.rebuild is not None for shard in shards)
    latest, ahead = {}, {}
    for partition, shares in heard.items():
        if len(reports := [share.latest for share in shares if share.latest]) == len(shards):
            latest[partition] = agreed = min(reports, key=lambda r: (r.number, -r.offset, -r.sent_at))
            if (folded := max(share.folded for share in shares)) > agreed.number:
                reach = min((r.offset for r in reports if r.number >= folded), default=math.inf)
                ahead[partition] = max(1, reach - agreed.offset)
    topic_ids = {shard.topic_id for shard in shards} - {None}
    return Reports(
        latest=latest,
        ahead=ahead,
        late={partition: sum(share.late for share in heard[partition]) for partition in latest},
        short=[p for p, shares in heard.items() if is_rebuilding or _is_short(shares)],
        partitions=max(*(shard.partitions for shard in shards), max(known, default=-1) + 1),
        horizon=max((shard.horizon for shard in shards if shard.horizon is not None), default=None),
        topic_id=next(iter(topic_ids), None),
        mixed_topics=len(topic_ids) > 1 or any(shard.mixed_topics for shard in shards),
        mixed_histories=any(shard.mixed_histories for shard in shards),
    )


def _is_short(shares: Sequence[Heard]) -> bool:
    """Deltas of two histories are cut at different offsets, whatever their numbers."""
    histories = {share.history for share in shares if share.applied}
    return len(histories) > 1 or not all(share.is_whole for share in shares)
