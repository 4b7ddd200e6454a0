"""Folding and coarse levels change no answer, and cost in proportion to the new rows."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.duration import SECOND, Period
from sketchwood.workers.rollups import folding, levels
from tests.support.calm import CalmRun

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
IN_2011, TODAY, IN_2099 = (np.datetime64(day, "us").astype(int).item() for day in ("2011", "2027", "2099"))
MINUTES = 'every = "1m"\ndistinct_error = "35%"\n'  # a full sketch has 64 hashes
BY_SITE = MINUTES + 'by = ["site"]'


@pytest.fixture(scope="module", autouse=True)
def small_pages():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folding, "LARGEST_PAGE", 16_000)
        patch.setattr(folding, "_FULL", 4_000)
        patch.setattr(levels, "_WORTH_COPYING", 1_000)
        yield


def stream(run, start, strays=lambda minute: (), minutes=range(45), rows=100):
    """The bytes that both roles write for some minutes of rows, in two checkpoints each."""
    before = run.merge.bytes_written + run.ingest.bytes_written
    for minute in minutes:
        run.now += MINUTE
        run.send([start + minute * MINUTE] * rows + list(strays(minute)))
        run.send([start + minute * MINUTE] * rows)
    return run.merge.bytes_written + run.ingest.bytes_written - before


def settle(run):
    run.now += 2 * MINUTE
    run.send()


def rows_by_bucket(run, start, end, step):
    counted = Counter()
    for page in run.view.pages(run.definition, start, end, within=[Grid(Period(step))], positions=()):
        for time, site, rows in zip(page.starts.tolist(), page.groups[0].to_pylist(), page.rows, strict=True):
            counted[time // step, site] += rows
    return counted


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), sites=st.sampled_from([1, 3, 300]), lateness=st.sampled_from([1, 20, 900]))
def test_every_range_holds_each_row_once_however_late_rows_come(seed, sites, lateness):
    random, run, times = np.random.default_rng(seed), CalmRun(BY_SITE, TODAY, sites=sites), []
    for checkpoint in range(40):
        run.now += int(random.choice([2 * SECOND, 10 * MINUTE]))
        new = run.now - (random.exponential(lateness, random.integers(600)) * MINUTE).astype(np.int64)
        run.send(new)
        times += new.tolist()
        if checkpoint % 9 == 0:
            run.restart(BY_SITE)
    for step in (MINUTE, 20 * MINUTE, DAY):
        start, end = sorted(int(time) // MINUTE * MINUTE for time in random.choice(times, 2))
        recount = Counter((t // step, row % sites) for row, t in enumerate(times) if start <= t < end)
        assert rows_by_bucket(run, start, end, step) == recount


@pytest.mark.parametrize("sites", [1, 500])
def test_what_is_written_follows_the_new_rows_and_not_the_state(sites):
    run = CalmRun(BY_SITE, TODAY, sites=sites)
    written = [stream(run, TODAY, minutes=range(start, start + 60)) for start in range(0, 360, 60)]
    assert written[-1] < 1.3 * written[1]


def test_groups_that_keep_coming_in_one_bucket_are_kept_in_few_copies():
    run = CalmRun('by = ["site"]\ndistinct_error = "35%"', TODAY, sites=40)
    stream(run, TODAY, minutes=range(200), rows=2000)
    settle(run)
    assert sum(run.cell_sizes()) == run.rows
    assert len(run.cell_sizes()) <= 3 * 40


@pytest.mark.parametrize(
    ("strays", "most"),
    [
        (lambda minute: [IN_2099] * (minute == 0), 1.1),
        (lambda minute: [IN_2099 + minute * DAY], 1.25),
        (lambda minute: [TODAY + 2 * HOUR + minute * MINUTE], 1.5),  # its cells are among the live ones
    ],
    ids=["one", "a trickle", "a wrong zone"],
)
@pytest.mark.parametrize("start", [TODAY, IN_2011], ids=["live", "backfill"])
def test_times_in_the_future_count_and_have_no_lasting_cost(start, strays, most):
    clean, run = CalmRun(MINUTES, TODAY), CalmRun(MINUTES, TODAY)
    assert stream(run, start, strays, range(120)) < most * stream(clean, start, minutes=range(120))
    assert sum(run.cell_sizes()) == run.rows


def test_a_long_range_reads_few_cells_and_has_its_late_rows():
    run = CalmRun(MINUTES, TODAY)
    run.send(np.repeat(np.arange(TODAY - 2 * DAY, TODAY + 1, MINUTE), 30))
    settle(run)
    run.send([IN_2011, TODAY - DAY])
    settle(run)
    assert sorted(run.cell_sizes()) == [1, 1, 30, 43_200, 43_200]


def test_no_coarse_copy_is_kept_where_it_would_be_nearly_as_large():
    run = CalmRun('every = "1m"', TODAY)
    run.send(np.repeat(np.arange(TODAY - 2 * HOUR, TODAY + 1, MINUTE), 50))
    settle(run)
    assert run.cell_sizes() == [50] * 121


def test_an_answer_leaves_out_the_deltas_that_another_shard_has_not_stored():
    run = CalmRun(BY_SITE, TODAY, sites=20)
    run.send([TODAY] * 100)
    lagging = run.aggregators.pop()
    run.send([TODAY] * 50)
    run.aggregators.append(lagging)
    assert (sum(run.cell_sizes()), run.coverage.offsets, run.coverage.unread) == (100, {0: 100}, 0)

    run.aggregators.pop()
    settle(run)  # folded, the others' rows can no longer be left out
    run.aggregators.append(lagging)
    assert 100 < sum(run.cell_sizes()) < 150
    assert (run.coverage.offsets, run.coverage.unread) == ({0: 100}, 50)
