"""What `init` and `check` say of a compacted input topic."""

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.topics import Topics


def compaction_note(connection: Connection, topic: str) -> str | None:
    if "compact" not in Topics(connection).settings(topic).get("cleanup.policy", ""):
        return None
    return (
        f'topic "{topic}" is compacted. Each update of a key counts as a row, but a backfill sees only '
        "the latest, and records that are compacted before a worker reads them are lost. "
        "Set the topic's min.compaction.lag.ms above the longest time that workers may be down or behind."
    )
