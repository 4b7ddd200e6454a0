"""Which lane a query is given, while a heavy one holds the heavy lane."""

import asyncio
import threading
import time

import pytest

from sketchwood.workers.web.query_queue import QueryQueue


def costing(seconds):
    def work(stop):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            if stop.is_set():
                raise InterruptedError
        return seconds

    return work


async def runs_beside_a_heavy_query(costs):
    """Whether a query that has had these costs runs again at once."""
    queue, has_started = QueryQueue(heavy_at_once=1), threading.Event()
    await queue.run("heavy", costing(0.15))
    for seconds in costs:
        await queue.run("count", costing(seconds))
    heavy = asyncio.create_task(queue.run("heavy", lambda stop: has_started.set() or stop.wait()))
    await asyncio.to_thread(has_started.wait)
    count = asyncio.create_task(queue.run("count", costing(0)))
    done, _ = await asyncio.wait([count], timeout=2)
    heavy.cancel()
    await asyncio.wait([heavy, count])
    return bool(done)


@pytest.mark.parametrize(
    ("costs", "is_quick"), [([0, 0.15], True), ([0.15], False), ([0, 0.15, 0.15, 0.15, 0.15], False)]
)
def test_one_slow_run_does_not_make_a_cheap_query_heavy_but_several_do(costs, is_quick):
    assert asyncio.run(runs_beside_a_heavy_query(costs)) == is_quick
