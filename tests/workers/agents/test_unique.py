from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.duration import SECOND, Duration
from sketchwood.schemas.stream import Unique, condition_column
from sketchwood.workers.agents.ingest import Arrival, Source, repeats, restore_task
from sketchwood.workers.agents.ingest.repeats import SEEN_IDS
from sketchwood.workers.input.shaping import seen
from sketchwood.workers.input.shaping.seen import SeenIds
from tests.support.engine import batch_of, ingest
from tests.support.shaping import shaping
from tests.support.simulation import FAULTS, LOSSES, NOW, IngestWorker, World

WITHIN = 10 * SECOND
UNIQUE = Unique(field="id", within=Duration(WITHIN))
PIPELINE = shaping(
    """time = "ts"
    fields = { id = "integer", x = "number" }
    unique = { field = "id", within = "10s" }""",
    """[[streams.s.rollups]]
    every = "1m"
    keep = "52w"
    totals = ["x"]
    [[streams.s.rollups]]
    where = "x > 0"
    [models.m]
    stream = "s"
    kind = "pca"
    features = ["x", "id"]
    k = 1""",
)


def retried(count, seed, rate=100):
    """Ids that come again at once, just inside the window and just outside it, among late and stray times."""
    random = np.random.default_rng(seed)
    ids, arrivals = np.arange(count), np.arange(count) * SECOND // rate
    times = arrivals + random.choice([0, -3600 * SECOND, 10**15], count, p=[0.97, 0.02, 0.01])
    again = random.integers(0, count, count // 5)
    delays = random.choice([0, 1, WITHIN, WITHIN + 1], len(again))
    order = np.argsort(np.append(arrivals, arrivals[again] + delays), kind="stable")
    times = np.append(times, times[again] + delays * random.integers(0, 2, len(again)))
    return np.append(ids, again)[order], NOW - 86_400 * SECOND + times[order]


def recount(ids, times):
    kept, is_new = defaultdict(list), []
    for id, time in zip(ids.tolist(), times.tolist(), strict=True):
        is_new.append(all(abs(time - earlier) > WITHIN for earlier in kept[id]))
        kept[id] += [time] * is_new[-1]
    return np.array(is_new)


def sifted(table, ids, times, size):
    lots = [slice(at, at + size) for at in range(0, len(ids), size)]
    return [table.sift(pa.record_batch({"id": ids[lot]}), times[lot]) for lot in lots]


def rows(count, seed, rate=100):
    ids, times = retried(count, seed, rate)
    x = np.random.default_rng(seed).integers(-5, 6, len(ids)).astype(float)
    columns = pa.record_batch({"id": ids, "x": x, condition_column("x > 0"): x > 0})
    return batch_of(columns, times), recount(ids, times), x


@pytest.mark.parametrize(("rate", "as_text"), [(1, False), (300, True), (3000, False)])
def test_repeats_are_those_of_a_recount_however_rows_are_batched(rate, as_text):
    ids, times = retried(80_000, rate, rate)
    expected, remembered = recount(ids, times), set()
    for size in (len(ids), 777):
        table = SeenIds(UNIQUE)
        lots = sifted(table, ids.astype(str) if as_text else ids, times, size)
        assert np.array_equal(np.concatenate([lot.is_new for lot in lots]), expected)
        remembered.add((table.first, table.stop))
    ((first, stop),) = remembered
    assert 0 < stop - first <= 25 * rate + 4 * seen.BLOCK


def test_rows_with_no_id_are_never_repeats_and_one_id_counts_again_after_each_window():
    ids = pa.record_batch({"id": pa.array([None, None, "a"] * 30)})
    is_new = SeenIds(UNIQUE).sift(ids, np.repeat(np.arange(30) * SECOND, 3)).is_new.reshape(30, 3)
    assert is_new[:, :2].all()
    assert np.flatnonzero(is_new[:, 2]).tolist() == [0, 11, 22]


def test_when_time_stands_still_memory_is_bounded_and_answers_say_what_was_forgotten(tmp_path):
    settings = 'fields = { id = "integer" }\nunique = { field = "id", within = "1m", max_ids = 20000 }'
    ids = np.append(np.arange(50_000), [0, 49_999])
    batch = batch_of(pa.record_batch({"id": ids}), np.full(len(ids), NOW))
    answer = ingest(shaping(settings), tmp_path, {"s": batch}).query("SELECT count(*) FROM s")
    assert answer.rows[0][0] == 50_001
    assert "forgot 36,864 ids early" in answer.warnings[0]


@pytest.mark.parametrize("seed", range(6))
def test_every_store_drops_the_same_repeats_through_crashes_and_replays(seed, monkeypatch):
    monkeypatch.setattr(seen, "BLOCK", 32)
    monkeypatch.setattr(repeats, "_SMALL_PAGES_TO_JOIN", 3)
    batch, is_new, x = rows(1500, seed, rate=5)
    world = World(PIPELINE, [batch], seed)
    world.suffer(1200, lambda view: None, FAULTS | {"resend": LOSSES["resend"]})
    tasks = world.finish()
    expected = [is_new.sum(), (is_new & (x > 0)).sum(), is_new.sum()]
    assert [task.state.tally.accepted for task in tasks] == expected
    assert [task.state.tally.repeated for task in tasks] == [(~is_new).sum()] * 3
    assert all(task.state.remembered.first > 1000 for task in tasks)
    world.resend_undisturbed()
    pages = [world.view().pages(definition) for definition in PIPELINE.definitions[:2]]
    assert [sum(page.rows.sum() for page in each) for each in pages] == expected[:2]


def test_a_checkpoint_writes_the_new_ids_and_tasks_that_have_caught_up_share_a_table():
    batch, is_new, _ = rows(30_000, 0, rate=10_000)
    worker = IngestWorker(world := World(PIPELINE, [batch.take(np.arange(20_000))], 0), 0, last=True)
    worker.run_to_its_end()
    source = Source(0, 1)
    ahead = restore_task(PIPELINE.definitions[0], source, worker.journal, 0, b"writer-1")
    added = shaping('time = "ts"\nfields.id = "integer"\nunique = { field = "id", within = "10s" }')
    behind = restore_task(added.definitions[0], source, worker.journal, 0, b"writer-2")
    before = set(ahead.store.labelled(SEEN_IDS))
    for start, end in ((0, 19_000), (19_000, 20_050), (20_050, 20_100)):
        for task in (ahead, behind):
            task.receive(Arrival(batch.take(np.arange(start, end)), end), world.now)
    ahead.write_seen_ids()
    assert ahead.state.tally.accepted == behind.state.tally.accepted == is_new[:20_100].sum()
    assert len(source.seen_ids) == 1
    assert 0 < sum(page.size for page in set(ahead.store.labelled(SEEN_IDS)) - before) < 100 * 25
