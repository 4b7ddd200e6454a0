"""What a role needs from its consumer group: who owns a slot, and the slot's table. faust/ provides it."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from sketchwood.workers.state.disk import Change, Disk

E = TypeVar("E", contravariant=True)


class SlotTables(Protocol):
    """A table a slot. Each is a copy of its changelog partition up to `position`."""

    held: set[int]  # slots that tasks work on. The group does not write to them, and removes revoked ones
    records_restored: int

    def disk(self, slot: int) -> Disk: ...

    def position(self, slot: int) -> int:
        """The next changelog offset to apply."""

    def apply(self, slot: int, changes: Iterable[Change], position: int) -> None: ...

    def wipe(self, slot: int) -> None: ...


class GroupListener(Protocol[E]):
    async def on_revoked(self) -> None:
        """The rebalance waits for this."""

    async def on_assigned(self) -> None: ...

    async def on_recovered(self) -> None:
        """The owned slots' tables have been read from the changelog."""

    async def on_event(self, event: E) -> None: ...


class GroupMembership(Protocol[E]):
    @property
    def tables(self) -> SlotTables: ...

    @property
    def owned(self) -> list[int]: ...

    @property
    def records_to_restore(self) -> int: ...

    async def run(self) -> None:
        """Join the group. Ends only by raising."""

    async def deliver(self, event: E) -> None:
        """To the listener, in order. A rebalance may drop it."""

    async def leave(self) -> None: ...
