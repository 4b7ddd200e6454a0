import asyncio

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.rollups.levels import cover, spans_of
from sketchwood.workers.sql import answer
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.pacer import Pacer
from tests.support.calm import Notebook
from tests.support.engine import batch_of

MINUTE = 60 * SECOND
PIPELINE = parse_pipeline("""
name = "shop"
[streams.visits]
fields = { spent = "number" }
[[streams.visits.rollups]]
quantiles = ["spent"]
""")
(ROLLUP,) = PIPELINE.definitions


def three_checkpoints():
    """The merge records of each, for the amounts 0 to 29."""
    journal, amounts = Notebook(), batch_of(pa.record_batch({"spent": np.arange(30.0)}), np.zeros(30))
    task = restore_task(ROLLUP, Source(0, 2), journal, 0, bytes(8))
    for end in (10, 20, 30):
        task.receive(Arrival(amounts.take(np.arange(end)), end), 0)
        asyncio.run(checkpoint([task], journal, 0))
        yield journal.sent
        journal.sent = []


def ask_after(*lots):
    journal = Notebook()
    for lot in lots:
        task = restore_aggregate(ROLLUP, journal, 0, bytes(8))
        for record in lot:
            task.receive(task.offset, record)
        asyncio.run(checkpoint([task], journal, 0))
    return answer(
        PIPELINE, GlobalView({ROLLUP.id: task.store}, 0), "SELECT count(*), median(spent) FROM visits"
    )


def test_the_same_snapshot_twice_and_then_an_older_one_change_nothing():
    first, second, third = three_checkpoints()
    result = ask_after(first, second, third, third, first)
    assert list(result.rows[0]) == [30, 14]
    assert (result.covers.offsets, result.covers.missing) == ({"visits": {0: 30}}, ["visits:1"])


@pytest.mark.parametrize("heard", [(0, 2), (1, 2)])
def test_a_checkpoint_that_never_arrived_is_an_error_and_not_a_smaller_number(heard):
    lots = list(three_checkpoints())
    with pytest.raises(LostDataError, match=r"missed snapshots of partitions \[0\]"):
        ask_after(*(lots[number] for number in heard))


@given(*[st.integers(0, 5000)] * 3, st.sampled_from([None, 1, 30, 120]))
def test_levels_tile_a_range_once_with_closed_cells_that_cross_no_step(start, length, newest, step):
    spans, end, tiled = spans_of(MINUTE), (start + length) * MINUTE, start * MINUTE
    for level, first, last in cover(spans, start * MINUTE, end, newest * MINUTE, step and step * MINUTE):
        assert first == tiled < last
        assert first % spans[level] == last % spans[level] == 0
        assert level == 0 or last <= newest * MINUTE
        assert step is None or step * MINUTE % spans[level] == 0
        tiled = last
    assert tiled == end


def test_a_due_checkpoint_waits_one_interval_at_most_for_the_rest_of_a_partitions_snapshots():
    *_, snapshots, progress = next(three_checkpoints())
    task, pacer = restore_aggregate(ROLLUP, Notebook(), 0, bytes(8)), Pacer(1, 0)
    task.receive(0, snapshots)
    assert [pacer.is_due([task], now, behind=False) for now in (5, 5.9, 6)] == [False, False, True]
    pacer.record(6, 6)
    assert not pacer.is_due([task], 8, behind=False)
    task.receive(1, progress)
    assert pacer.is_due([task], 8, behind=False)
