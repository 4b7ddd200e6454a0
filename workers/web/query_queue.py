"""Decides which queries run, so that heavy ones neither starve the cheap ones nor each other."""

import asyncio
import re
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NamedTuple, TypeVar

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.web.lanes import Lane

T = TypeVar("T")

DEADLINE_S = 30
QUICK_AT_ONCE = 2
_QUICK_S = 0.25
_HEAVY_CPU_S = _QUICK_S / 2  # a busy worker gives a query about half a core
_EXCUSES = 3
_REMEMBERED, _REMEMBERED_S = 1_000, 10
_LITERALS = re.compile(r"'[^']*'|\d+")


class _Cost(NamedTuple):
    seconds: float  # of CPU
    noted_at: float = 0
    excuses: int = 0  # slow runs to overlook after a cheap one: a cold cache or a busy machine may cause them

    @property
    def is_heavy(self) -> bool:
        return self.seconds >= _HEAVY_CPU_S

    def after(self, seconds: float, is_final: bool) -> "_Cost":
        now = time.monotonic()
        if seconds >= _HEAVY_CPU_S and self.excuses:
            return _Cost(self.seconds, now, self.excuses - 1)
        if not is_final:
            return _Cost(max(seconds, self.seconds), now, self.excuses)
        return _Cost(seconds, now, _EXCUSES if seconds < _HEAVY_CPU_S else 0)


class QueryQueue:
    """A query starts in the quick lane. If it lasts, it moves to the heavy one, or starts again there."""

    def __init__(self, heavy_at_once: int) -> None:
        self._quick = Lane("queries", QUICK_AT_ONCE)
        self._suspects = Lane("queries", 1)
        self._heavy = Lane("heavy queries", heavy_at_once, most_work_s=DEADLINE_S / 3)
        self._costs: dict[int, _Cost] = {}  # by the hash of a query, and of its shape

    async def run(self, text: str, work: Callable[[threading.Event], T]) -> T:
        """`work` runs on a thread, and must end soon after its event is set. Cancelling this sets it."""
        try:
            async with asyncio.timeout(DEADLINE_S):
                return await self._run(hash(text), hash(_LITERALS.sub("?", text) + "?"), work)
        except TimeoutError:
            raise SketchwoodError(
                f"the query was stopped after {DEADLINE_S} s, its wait included. Ask for less, or later."
            ) from None

    async def _run(self, query: int, shape: int, work: Callable[[threading.Event], T]) -> T:
        patience_s = _QUICK_S * (1 + self._cost(query).excuses)
        while True:
            async with AsyncExitStack() as place:
                if is_heavy := self._cost(query).is_heavy:
                    await place.enter_async_context(self._heavy.place(work_s=self._cost(query).seconds))
                else:
                    if self._cost(shape).is_heavy:  # so that its like cannot fill the quick lane
                        await place.enter_async_context(self._suspects.place())
                    rank = self._cost(shape, _HEAVY_CPU_S / 2).seconds
                    await place.enter_async_context(self._quick.place(rank))
                    if self._cost(query).is_heavy:  # as its twin has shown meanwhile
                        continue
                stop = threading.Event()
                running = asyncio.ensure_future(asyncio.to_thread(_timed, work, stop))
                try:
                    await asyncio.wait([running], timeout=None if is_heavy else patience_s)
                    if not running.done() and self._heavy.has_room:
                        self._note(_QUICK_S, query, shape, is_final=False)
                        await place.aclose()
                        await place.enter_async_context(self._heavy.place())
                        await asyncio.wait([running])
                finally:
                    if not running.done():
                        stop.set()
                    outcome, seconds = await asyncio.shield(running)  # the place is kept until then
                    self._note(seconds, query, shape, is_final=not stop.is_set())
            if not isinstance(outcome, Exception):
                return outcome
            if not stop.is_set():
                raise outcome
            patience_s *= 2  # if it had too little CPU to show what it is

    def _cost(self, key: int, default_s: float = 0) -> _Cost:
        """Forgotten after a while, so that a query which was slow once gets another chance."""
        cost = self._costs.get(key)
        is_fresh = cost is not None and time.monotonic() - cost.noted_at < _REMEMBERED_S + cost.seconds
        return cost if cost and is_fresh else _Cost(default_s)

    def _note(self, seconds: float, *keys: int, is_final: bool) -> None:
        for key in keys:
            cost = self._cost(key).after(seconds, is_final)
            self._costs.pop(key, None)
            self._costs[key] = cost
        while len(self._costs) > _REMEMBERED:
            del self._costs[next(iter(self._costs))]


def _timed(work: Callable[[threading.Event], T], stop: threading.Event) -> tuple[T | Exception, float]:
    started = time.thread_time()
    try:
        return work(stop), time.thread_time() - started
    except Exception as error:
        return error, time.thread_time() - started
