import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.engine.clock import wall_clock
from sketchwood.workers.engine.ingest.horizon import horizons
from tests.support.engine import batch_of, ingest

DAY = 86_400 * SECOND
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


@given(st.lists(st.integers(0, 1000), max_size=200), st.lists(st.integers(0, 200), max_size=5))
def test_the_horizon_only_rises_and_does_not_depend_on_batches(times, cuts):
    def walk(pieces):
        met, recent, horizon = [], [], None
        for piece in pieces:
            of_piece, recent, horizon = horizons(piece, recent, horizon, every=10, keep=100, now=900)
            met += of_piece.tolist()
        return met, recent, horizon

    times = np.array(times, np.int64)
    whole = walk([times])
    assert whole == walk(np.split(times, sorted(cuts)))
    assert whole[0] == sorted(whole[0])
