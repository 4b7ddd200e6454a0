import asyncio
import os

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.schemas import snapshots
from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.duration import SECOND, Period
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.agents.resend import announce, whole_state
from sketchwood.workers.rollups.levels import Level, cover
from sketchwood.workers.sql import answer
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.store import StateStore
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


class Ingest:
    """One partition of the amounts 0, 1, 2 and so on. Its methods return merge records."""

    def __init__(self):
        self._journal = Notebook()
        self._task = restore_task(ROLLUP, Source(0, 1), self._journal, 0, os.urandom(8))

    def count_to(self, end):
        amounts = batch_of(pa.record_batch({"spent": np.arange(float(end))}), np.zeros(end))
        self._task.receive(Arrival(amounts, end), 0)
        asyncio.run(checkpoint([self._task], self._journal, 0))
        return self._journal.sent.pop(0)

    def resend(self):
        """Its beginning, its pages and its end."""
        attempt, store = os.urandom(8), StateStore(self._journal.memory.frozen(), self._task.store.key)
        begin, end = (announce(ROLLUP, attempt, step) for step in ("begin", "end"))
        steps = begin, whole_state(ROLLUP, 0, store, attempt, 0), end
        return [[record for _, record in step] for step in steps]


def rows_after(*lots):
    """The aggregator is restored before each lot. Returns how many rows it has, which must be the first."""
    journal, topic = Notebook(), []
    for lot in lots:
        topic += lot
        task = restore_aggregate(ROLLUP, 0, journal, 0, os.urandom(8))
        for offset in range(task.offset, len(topic)):
            task.receive(offset, topic[offset])
        asyncio.run(checkpoint([task], journal, 0))
    view = GlobalView({ROLLUP.id: [task.store]}, 0)
    result = answer(PIPELINE, view, "SELECT count(*), sum(spent), quantile_disc(spent, 0.5) FROM visits")
    rows = result.covers.offsets["visits"][0]
    assert list(result.rows[0]) == [rows, sum(range(rows)), (rows - 1) // 2]
    return rows


def assert_refuses(*lots):
    with pytest.raises(LostDataError, match=r"missed .* partitions \[0\].*sketchwood resend"):
        rows_after(*lots)


def test_the_same_delta_twice_and_then_an_older_one_change_nothing():
    first, second, third = map(Ingest().count_to, (10, 20, 30))
    assert rows_after(first, second, third, third, first) == 30


def test_a_delta_counts_only_once_its_report_has_come():
    first, (delta, report) = map(Ingest().count_to, (10, 20))
    assert (rows_after(first, [delta]), rows_after(first, [delta], [report])) == (10, 20)


@pytest.mark.parametrize("heard", [(0, 2), (1, 2)])
def test_a_delta_that_never_arrived_is_an_error_and_not_a_smaller_number(heard):
    lots = list(map(Ingest().count_to, (10, 20, 30)))
    assert_refuses(*(lots[number] for number in heard))


def test_a_restart_between_the_chunks_of_a_delta_loses_none_and_repeats_nothing(monkeypatch):
    monkeypatch.setattr(snapshots.chunks_of, "__defaults__", (50,))
    first, second = map(Ingest().count_to, (10, 20))
    assert len(second) > 3
    assert rows_after(*([record] for record in first + second)) == 20
    assert rows_after(first[:1], first, second[:2], second) == 20


def test_resend_alone_mends_a_gap_and_may_be_repeated():
    ingest = Ingest()
    first, _, third = map(ingest.count_to, (10, 20, 30))
    assert rows_after(first, third, *ingest.resend()) == 30
    assert rows_after(first, third, *ingest.resend(), *ingest.resend()) == 30


def test_deltas_that_come_during_a_resend_count_once_whether_its_pages_hold_them_or_not():
    ingest = Ingest()
    _, second, held = map(ingest.count_to, (10, 20, 30))
    begin, pages, end = ingest.resend()
    later = ingest.count_to(40)
    assert rows_after(second, begin, held, later, pages, end) == 40
    assert rows_after(second, begin, pages, held, later, end) == 40
    assert rows_after(second, begin, pages, end, held, later) == 40


def test_an_interrupted_resend_leaves_queries_refused_and_a_healthy_aggregator_as_it_was():
    ingest = Ingest()
    first, second = map(ingest.count_to, (10, 20))
    begin, pages, _ = ingest.resend()
    assert_refuses(second, begin, pages)
    assert rows_after(second, begin, pages, *ingest.resend()) == 20
    assert rows_after(first, second, begin, pages) == 20


def test_of_two_resends_at_once_only_the_later_counts():
    ingest = Ingest()
    _, second = map(ingest.count_to, (10, 20))
    mixed = [lot for pair in zip(ingest.resend(), ingest.resend(), strict=True) for lot in pair]
    assert_refuses(second, *mixed[:-1])
    assert rows_after(second, *mixed) == 20


def test_ingest_that_has_lost_its_state_adds_nothing_twice_and_resend_mends_it():
    old, new = Ingest(), Ingest()
    before, again = old.count_to(10), [*new.count_to(4), *new.count_to(20)]
    assert_refuses(before, again)
    assert rows_after(before, again, *new.resend()) == 20


def test_a_delta_from_before_ingest_lost_its_state_does_not_join_a_resend():
    old, new = Ingest(), Ingest()
    (_, second, straggler), again = map(old.count_to, (10, 20, 30)), new.count_to(40)
    begin, pages, end = new.resend()
    assert_refuses(second, begin, straggler, again, pages, end)
    assert rows_after(second, begin, straggler, again, pages, end, *new.resend()) == 40


@given(*[st.integers(0, 5000)] * 4, st.sampled_from([None, 1, 30, 120]))
def test_levels_tile_a_range_once_with_kept_cells_that_cross_no_step(start, length, oldest, newest, step):
    grids = Grid(Period(MINUTE)).levels()
    spans = [MINUTE, *(grid.every for grid in grids)]
    kept = [(oldest * MINUTE // span * span, newest * MINUTE // span * span) for span in spans]
    levels = [Level([times]) for times in kept[1:]]
    tiled, end = start * MINUTE, (start + length) * MINUTE
    for level, first, last in cover(grids, levels, tiled, end, [Grid(Period(step * MINUTE))] if step else []):
        assert first == tiled < last
        assert first % spans[level] == last % spans[level] == 0
        assert level == 0 or kept[level][0] <= first < last <= kept[level][1]
        assert step is None or step * MINUTE % spans[level] == 0
        tiled = last
    assert tiled == end
