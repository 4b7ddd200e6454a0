"""Bounds how much work of one sort runs and waits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from sketchwood.schemas.errors import SketchwoodError

WAITING = 60
_BEFORE_REFUSING_S = 0.2  # or clients that retry at once would take the CPU


class BusyError(SketchwoodError):
    pass


class _Waiter(NamedTuple):
    rank: float
    work_s: float
    turn: asyncio.Future[bool]  # false if it is refused


class Lane:
    """The lowest rank goes first, and of those the newest: under overload the oldest are about to give up."""

    def __init__(self, work: str, at_once: int, most_work_s: float = 0) -> None:
        self._work, self._free, self._most_work_s = work, at_once, most_work_s * at_once
        self._waiting: list[_Waiter] = []  # the next is last

    @property
    def has_room(self) -> bool:
        return self._free > 0

    @asynccontextmanager
    async def place(self, rank: float = 0, work_s: float = 0) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        elif not await self._wait(_Waiter(rank, work_s, asyncio.Future())):
            await asyncio.sleep(_BEFORE_REFUSING_S)
            raise BusyError(f"this worker has too many {self._work} in hand. Try again in a moment.")
        try:
            yield
        finally:
            self._pass_on()

    async def _wait(self, waiter: _Waiter) -> bool:
        waiting = self._waiting
        waiting.append(waiter)
        waiting.sort(key=lambda each: -each.rank)
        while len(waiting) > WAITING or sum(each.work_s for each in waiting[1:]) > self._most_work_s:
            waiting.pop(0).turn.set_result(False)
        try:
            return await asyncio.shield(waiter.turn)
        except asyncio.CancelledError:
            if not waiter.turn.done():
                waiting.remove(waiter)
            elif waiter.turn.result():
                self._pass_on()
            raise

    def _pass_on(self) -> None:
        if self._waiting:
            self._waiting.pop().turn.set_result(True)
        else:
            self._free += 1
