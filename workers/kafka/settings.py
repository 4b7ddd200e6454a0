"""How one worker runs."""

from dataclasses import dataclass
from pathlib import Path

from sketchwood.workers.kafka.connection import Connection


@dataclass(frozen=True)
class WorkerSettings:
    connection: Connection
    state: Path
    checkpoint_interval_s: float = 2.0
    session_timeout_s: float = 10.0
    standbys: int = 0
    accept_lost_input: bool = False
