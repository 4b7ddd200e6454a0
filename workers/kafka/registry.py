"""The schema registry that goes with a connection."""

from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.kafka.connection import Connection


def registry_of(connection: Connection) -> Registry | None:
    return Registry(connection.registry_url, connection.registry_access) if connection.registry_url else None
