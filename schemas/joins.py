"""Rows and their late labels, on the topic that brings them to their learner."""

import msgspec

from sketchwood.schemas.snapshots import Tally
from sketchwood.schemas.stored import StoredFormat

Value = str | int | float | bool | None

NO_TIME = -(2**62)  # before any event time, and far from overflowing


class Forwarded(msgspec.Struct, omit_defaults=True):
    """One learner's share of an input partition's records below `end`. With no rows it is a heartbeat."""

    is_labels: bool
    partition: int
    end: int
    rows: bytes = b""  # an Arrow stream
    watermark: int = NO_TIME  # the event time that the partition has reached
    is_idle: bool = False  # the partition had nothing more to read
    age: int = 0  # of that knowledge. A worker may stall before it tells
    inputs: list[int] = []  # how many partitions the rows' topic has, and the labels'
    tally: Tally | None = None  # comes at checkpoints
    # Version 1 had these in the place of `rows`.
    offsets: list[int] = []
    times: list[int] = []
    ids: list[Value] = []
    values: list[msgspec.Raw] = []  # for each row, the array of its features, or of its label


JOIN_FORMAT = StoredFormat[Forwarded]("join record", 2, Forwarded, oldest=1)
