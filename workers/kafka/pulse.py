"""When each part of the pipeline was last seen to work. Times are seconds before now, by this process."""

from collections.abc import Mapping
from typing import NamedTuple


class Silence(NamedTuple):
    """Of one partition's reports."""

    seconds: float
    usual_s: float  # between two of them


class Pulse(NamedTuple):
    broker_s: float  # since it last answered
    ingest_s: float  # since the merge topic last grew. Ingest reports even when it is idle
    reports: Mapping[bytes, Mapping[int, Silence]]  # by definition id and partition
    inputs: Mapping[str, Mapping[int, range]]  # by topic that exists, and partition: the offsets it holds
