import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.clock import wall_clock
from tests.support.calm import CalmRun
from tests.support.engine import batch_of, ingest

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
NOW = 20_000 * DAY
AN_HOUR = 'every = "1m"\nkeep = "1h"'
IN_2011, IN_2099 = (int(np.datetime64(day, "us").astype(int)) for day in ("2011-01-01", "2099-01-01"))
PIPELINE = parse_pipeline("""
name = "shop"
[streams.visits]
time = "ts"
fields = { n = "integer" }
[[streams.visits.rollups]]
every = "1d"
keep = "7d"
""")


def count_after(state, times, partitions=1):
    batch = batch_of(pa.record_batch({"n": np.arange(len(times))}), times)
    return ingest(PIPELINE, state, {"visits": batch}, partitions).query("SELECT count(*) FROM visits")


def said_to_be_late(warnings):
    return sum(int(warning.split()[0].replace(",", "")) for warning in warnings if "too_late" in warning)


def days(first, last):
    return list(np.repeat(IN_2011 + np.arange(first, last + 1) * DAY, 60))


def test_neither_a_time_in_the_future_nor_a_lone_outlier_expires_a_backfill(tmp_path):
    times = [*days(0, 2), *[IN_2099] * 100, wall_clock() - SECOND, *days(3, 5)]
    assert count_after(tmp_path, times).rows[0][0] == len(times)


def test_buckets_expire_behind_event_time_and_a_row_behind_the_horizon_is_too_late(tmp_path):
    assert count_after(tmp_path, days(0, 19)).rows[0][0] == 8 * 60
    answer = count_after(tmp_path, [IN_2011 + 11 * DAY, IN_2011 + 12 * DAY])
    assert answer.rows[0][0] == 8 * 60 + 1
    assert answer.warnings == ["1 rows of visits came after their bucket had expired (too_late)."]


def test_a_late_row_in_a_slow_partition_does_not_bring_an_expired_bucket_back(tmp_path):
    fast, slow = days(0, 19), [IN_2011] * 20 * 60
    answer = count_after(tmp_path, np.column_stack([fast, slow]).ravel(), partitions=2)
    assert answer.rows[0][0] == 8 * 60
    assert said_to_be_late(answer.warnings) == len(slow)


@pytest.mark.parametrize("checkpoints", [1, 30])
@pytest.mark.parametrize("slow", [0, 1])
def test_the_rows_of_a_partition_two_hours_behind_are_counted_as_left_out(slow, checkpoints):
    run = CalmRun(AN_HOUR, NOW, partitions=2)
    times = NOW - np.arange(3000)[::-1] * 2 * SECOND
    for piece in np.split(times, checkpoints):
        run.send(*(piece - 2 * HOUR * (partition == slow) for partition in (0, 1)))
        run.restart(AN_HOUR)
    expired = np.count_nonzero(times < run.coverage.horizon)
    assert said_to_be_late(run.coverage.warnings) == 3000
    assert sum(run.cell_sizes()) + expired + 3000 == run.rows


def test_a_straggler_that_only_another_partitions_horizon_has_passed_is_left_out_too():
    run = CalmRun(AN_HOUR, NOW, partitions=2)
    run.send([NOW] * 15, [NOW - 30 * MINUTE] * 15)
    run.send([], [NOW - 50 * MINUTE, NOW - 70 * MINUTE, NOW - 100 * MINUTE])
    assert (sum(run.cell_sizes()), said_to_be_late(run.coverage.warnings)) == (31, 2)


@pytest.mark.parametrize("checkpoints", [1, 4, 40])
def test_a_backfill_in_time_order_leaves_nothing_out(checkpoints):
    run, random = CalmRun(AN_HOUR, NOW, partitions=3), np.random.default_rng(0)
    times = IN_2011 + np.arange(4000) * 10 * SECOND
    for piece in np.split(times, checkpoints):
        partition_of_row = random.integers(0, 3, len(piece))
        run.send(*(piece[partition_of_row == partition] for partition in range(3)))
    assert sum(run.cell_sizes()) == np.count_nonzero(times >= run.coverage.horizon) < 500
    assert run.coverage.warnings == []


@pytest.mark.parametrize("ahead", [10 * SECOND, MINUTE, 5 * HOUR])
def test_buckets_expire_when_every_producers_clock_is_ahead(ahead):
    run = CalmRun(AN_HOUR, NOW)
    for minute in range(0, 480, 2):
        run.now = NOW + minute * MINUTE
        run.send([run.now + ahead] * 15)
        assert (run.coverage.horizon or 0) <= run.now - HOUR
        if minute % 50 == 0:
            run.restart(AN_HOUR)
    assert run.coverage.horizon >= run.now - HOUR - 3 * MINUTE - ahead // 16
    assert sum(run.cell_sizes()) < run.rows
    assert run.coverage.warnings == []


def test_rows_that_were_ahead_expire_older_ones_once_the_clock_reaches_them_and_not_before():
    run = CalmRun(AN_HOUR, NOW)
    run.send([NOW] * 15 + [IN_2099] * 60 + [NOW + 2 * HOUR] * 15)
    for later, rows in [(2 * HOUR - 1, 90), (2 * HOUR, 75), (DAY, 75)]:
        run.now = NOW + later
        run.send()
        assert sum(run.cell_sizes()) == rows


def test_a_trickle_of_future_times_expires_no_backfill_even_when_the_clock_reaches_them():
    run = CalmRun(AN_HOUR, NOW)
    run.send(([IN_2011] * 9 + [NOW + MINUTE]) * 60)
    run.now += DAY
    run.send([IN_2011])
    assert sum(run.cell_sizes()) == run.rows


@pytest.mark.parametrize("edited", ['every = "1m"', 'every = "1m"\nkeep = "1d"'])
def test_after_keep_is_lengthened_or_removed_an_expired_bucket_does_not_come_back_in_part(edited):
    run = CalmRun(AN_HOUR, NOW + DAY)
    run.send([NOW - 2 * HOUR] * 15 + [NOW] * 15)
    run.restart(edited)
    run.send([NOW - 2 * HOUR] + [NOW + 5 * HOUR] * 30)
    assert (sum(run.cell_sizes()), run.coverage.horizon) == (45, NOW - HOUR)
    assert said_to_be_late(run.coverage.warnings) == 1


@pytest.mark.parametrize("keep", [None, "1s", "999999w"])
@pytest.mark.parametrize("every", ["1s", "7s", "1h", "1w", "999999w"])
def test_rows_of_the_first_and_last_day_of_the_calendar_are_counted(every, keep):
    first, last = (np.datetime64(day, "us").astype(int) for day in ("0001-01-01", "9999-12-31T23:59:59"))
    settings = f'every = "{every}"\n' + (f'keep = "{keep}"' if keep else "")
    run = CalmRun(settings, NOW)
    run.send([first] * 15 + [last] * 15)
    assert sum(run.cell_sizes()) == 30
    run.restart(settings)
    run.send([NOW] * 15)
    run.restart(settings)
    assert sum(run.cell_sizes()) == (30 if keep == "1s" else 45)
