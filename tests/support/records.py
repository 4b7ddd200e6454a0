"""Streams and Kafka records for tests that need no broker."""

import json

from confluent_kafka import Message

from sketchwood.schemas.stream import Stream
from sketchwood.workers.input.records import Decoder


def stream_of(fields, **settings):
    return Stream(name="events", topic="events", fields=fields, **settings)


def record(value, offset=0, **others):
    """A dict is written as Python's json module writes it, NaN included."""
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    return Message(value=value, offset=offset, **{"timestamp": (1, 1_000), **others})


def decode(stream, values, registry=None):
    return Decoder(stream, registry).decode([record(value, offset) for offset, value in enumerate(values)])


def fates(decoded):
    """By offset: a record's time and values, or the reason that it was rejected."""
    batch = decoded.batch
    rows = zip(batch.times.tolist(), batch.columns.to_pylist(), strict=True)
    return dict(zip(batch.offsets.tolist(), rows, strict=True)) | dict(decoded.rejected)
