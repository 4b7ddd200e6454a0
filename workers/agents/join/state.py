"""What a join stores beside its learner and its pages of rows."""

import msgspec

from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.agents.join.merge import MergeState


class WaitingState(msgspec.Struct):
    rows: tuple[int, int] = (0, 0)  # the numbers of the oldest, and past the newest
    labels: tuple[int, int] = (0, 0)
    counters: list[int] = []
    texts: dict[int, str] = {}  # labels, by their codes
    is_retiring: bool = False  # more rows may be due than one call has learned


class JoinState(msgspec.Struct):
    merge: MergeState = msgspec.field(default_factory=MergeState)
    waiting: WaitingState = msgspec.field(default_factory=WaitingState)


JOIN_STATE_FORMAT = StoredFormat[JoinState]("join state", 1, JoinState)
