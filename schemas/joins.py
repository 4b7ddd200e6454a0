"""Rows and their late labels, on the topic that brings those with the same id together."""

import msgspec

from sketchwood.schemas.snapshots import Tally
from sketchwood.schemas.stored import StoredFormat

Value = str | int | float | bool | None


class Forwarded(msgspec.Struct):
    """One join partition's share of an input partition's records below `end`. It may be empty."""

    is_labels: bool
    partition: int
    end: int
    offsets: list[int] = []
    times: list[int] = []
    ids: list[Value] = []
    values: list[msgspec.Raw] = []  # for each row, the array of its features, or of its label
    partitions: int = 0  # these two come at checkpoints
    tally: Tally | None = None


JOIN_FORMAT = StoredFormat[Forwarded]("join record", 1, Forwarded)
