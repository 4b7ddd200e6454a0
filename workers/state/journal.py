"""Where the tasks write."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from sketchwood.workers.state.disk import Disk

UNFLUSHED_LIMIT = 16 * 2**20
BYTES_A_RECORD = 1000  # that it takes in memory, beside its key and value


class Output(NamedTuple):
    """A record for users' own consumers."""

    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Journal(Protocol):
    """Until `flush` returns, any part of what was written may be lost."""

    def disk(self, slot: int) -> Disk:
        """Holds only what has been flushed, so never more than the changelog does."""

    def position(self, slot: int) -> int:
        """Where in the changelog the next record lands, unless another writer comes between."""

    def is_sole_writer(self, slot: int) -> bool:
        """Whether all that has been flushed since the restore came directly after what the restore read."""

    def put(self, slot: int, key: bytes, value: bytes | None) -> None: ...

    def send_to_aggregator(self, definition_id: bytes, shard: int, record: bytes) -> None: ...

    def forward(self, join_topic: str, partition: int, record: bytes) -> None: ...

    def publish(self, topic: str, outputs: Iterable[Output]) -> None: ...

    async def make_room(self) -> None:
        """Flush if `UNFLUSHED_LIMIT` has been reached, so that a large checkpoint takes little memory."""

    async def flush(self) -> None: ...
