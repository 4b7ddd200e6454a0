from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas import snapshots
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.aggregate.rollup import RollupAggregator
from sketchwood.workers.agents.ingest import rollup
from sketchwood.workers.rollups import CellType
from sketchwood.workers.rollups.summaries import distinct, items, quantiles
from sketchwood.workers.state import keys
from sketchwood.workers.state import store as store
from sketchwood.workers.state.checkpoint import checkpoint
from tests.support.engine import batch_of
from tests.support.recount import Recount
from tests.support.simulation import World

MINUTE = 60 * SECOND
STREAM = """
name = "simulated"
[streams.s]
time = "ts"
fields = { site = "text", user = "integer", x = "number", label = "text", page = "text", n = "integer" }
"""
ROLLUP = '[[streams.s.rollups]]\nby = ["site"]\nevery = "1m"\ndistinct = ["user"]\n'
SKETCHES = """
hll = ["user"]
quantiles = ["x"]
frequent = ["page"]
weighted = { page = ["user"] }
per = { page = ["x"] }
sequence = ["n"]
sequence_capacity = 400
sample = ["n"]
sample_size = 400
"""
MODEL = '[models.m]\nstream = "s"\nkind = "cvfdt"\nfeatures = ["x", "site"]\nlabel = "label"\n'


def partitions(seed, rows, minutes=40):
    """`n` numbers the rows of both."""
    random = np.random.default_rng(seed)
    batches = []
    for partition in range(2):
        late = random.exponential(3 * MINUTE, rows) * (random.random(rows) < 0.2)
        x = random.random(rows)
        columns = {
            "site": random.choice(["a", "b"], rows),
            "user": random.integers(0, 10_000, rows),
            "x": x,
            "label": np.where((x > 0.5) ^ (np.arange(rows) > rows / 2), "yes", "no"),
            "page": random.choice(list("pqrstuvw"), rows),
            "n": np.arange(rows) + partition * rows,
        }
        times = np.linspace(0, minutes * MINUTE, rows) + 1000 * MINUTE - late
        batches.append(batch_of(pa.record_batch(columns), times))
    return batches


def recount(batches, by_site, offsets, start):
    counts = Counter()
    for partition, batch in enumerate(batches):
        below = offsets.get(partition, 0)
        sites = batch.columns["site"].to_pylist()[:below]
        counts.update(
            (site,) if by_site else ()
            for site, time in zip(sites, batch.times, strict=False)
            if time >= start
        )
    return counts


def run_and_check(seed, pipeline, rows=200, protocol=checkpoint, *, sketches=False, **clocks):
    batches = partitions(seed, rows)
    definition = pipeline.rollups_of("s")[0]
    everything = {0: rows, 1: rows}
    by_site = definition.rollup.max_groups > 1
    recounted = partial(recount, batches, by_site)

    truth = Recount(definition, batches) if sketches else None

    def counted(view):
        if truth:
            truth.check(view)
        counts = Counter()
        for cell in view.cells(definition):
            counts[cell.group[:1] if by_site else ()] += CellType(definition).load(cell.data).rows
        coverage = view.coverage(definition)
        return counts, coverage.offsets, coverage.horizon or 0

    def check(view):
        counts, offsets, start = counted(view)
        assert recounted(offsets, start) <= counts <= recounted(everything, start)

    world = World(pipeline, batches, seed, protocol, **clocks)
    world.suffer(700, check)
    tasks = world.finish()
    counts, offsets, start = counted(world.view())
    assert offsets == everything
    assert counts == recounted(everything, start)
    return world, tasks


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(snapshots, "CHUNK_SIZE", 400)
    monkeypatch.setattr(rollup, "_OPEN_BYTES", 5000)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("keep", ["", 'keep = "12m"'])
def test_counts_are_exact_through_any_schedule_of_faults(keep):
    for seed in range(25):
        run_and_check(seed, parse_pipeline(STREAM + ROLLUP + keep))


@pytest.mark.parametrize("more", ["", 'keep = "25m"', "max_groups = 1"])
def test_every_sketch_at_every_level_holds_its_own_rows_through_any_schedule_of_faults(more):
    for seed in range(3):
        world, _ = run_and_check(seed, parse_pipeline(STREAM + ROLLUP + SKETCHES + more), sketches=True)
        view, (definition,) = world.view(), world.pipeline.definitions
        assert len(list(view.cells(definition))) < len(list(view.cells(definition, step=MINUTE)))


@pytest.mark.parametrize(
    "summary", [distinct.Theta, distinct.Hll, distinct.PerKey, quantiles.Quantiles, items.Frequent]
)
def test_the_simulation_catches_a_sketch_that_is_wrong_beside_right_counts(summary, monkeypatch):
    merge = summary.merge
    monkeypatch.setattr(summary, "merge", lambda self, parts: merge(self, parts[-2:]))
    pipeline = parse_pipeline(STREAM + ROLLUP + SKETCHES)
    run_and_check(0, pipeline)
    with pytest.raises(AssertionError, match=summary.setting):
        run_and_check(0, pipeline, sketches=True)


# The data runs from minute 1,000 to 1,040. The clock is behind it, and ends at about 1,035.
SKEWED_CLOCKS = {"now": 1000 * MINUTE, "tick": 3 * SECOND, "skew": 10 * MINUTE}


def test_owners_whose_clocks_disagree_about_what_has_expired_do_no_harm():
    for seed in range(25):
        world, _ = run_and_check(seed, parse_pipeline(STREAM + ROLLUP + 'keep = "12m"'), **SKEWED_CLOCKS)
        horizon = world.view().coverage(world.pipeline.definitions[0]).horizon
        assert 1005 * MINUTE < horizon <= world.now + world.skew - 12 * MINUTE


def test_the_simulation_catches_a_restore_that_ignores_another_owners_horizon(monkeypatch):
    monkeypatch.setattr(store.StateStore, "_adopt_horizon", lambda *_: None)
    assert_is_caught(checkpoint, 'keep = "12m"', **SKEWED_CLOCKS)


def test_the_simulation_catches_an_aggregator_that_closes_spans_by_its_own_clock(monkeypatch):
    write_changes = RollupAggregator.write_changes

    def by_own_clock(self, now, final):
        self.state.clock = now
        return write_changes(self, now, final)

    monkeypatch.setattr(RollupAggregator, "write_changes", by_own_clock)
    assert_is_caught(checkpoint, **SKEWED_CLOCKS)


@pytest.mark.parametrize("minutes_behind", [5, 20, 120])
def test_rows_behind_another_partitions_horizon_are_counted_once_through_any_faults(minutes_behind):
    pipeline = parse_pipeline(STREAM + ROLLUP + 'keep = "12m"')
    (definition,) = pipeline.definitions
    for seed in range(8):
        fast, slow = partitions(seed, 200)
        slow = replace(slow, times=slow.times - minutes_behind * MINUTE)
        world = World(pipeline, [fast, slow], seed)
        world.finish([0])
        late = np.count_nonzero(slow.times < world.view().coverage(definition).horizon)

        def check(view, late=late):
            assert 1 not in (state := view.state(definition)).heard or state.too_late(1) <= late

        world.suffer(700, check)
        world.finish()
        assert world.view().state(definition).too_late(1) == late


@pytest.mark.parametrize("seed", range(15))
def test_a_last_owner_leaves_one_version_of_each_live_cell_and_no_expired_one(seed):
    world, _ = run_and_check(seed, parse_pipeline(STREAM + ROLLUP + 'keep = "12m"'))
    horizon = world.view().coverage(world.pipeline.definitions[0]).horizon
    cells = Counter(keys.cell_of(key) for key in world.changelogs["merge"].live())
    del cells[keys.MANIFEST_CELL]
    assert set(cells.values()) == {1}
    assert min(map(keys.start_of, cells)) >= horizon > 1020 * MINUTE


def test_a_learner_ends_byte_for_byte_as_it_would_without_faults():
    pipeline = parse_pipeline(STREAM + ROLLUP + MODEL)
    for seed in range(3):
        _, faulted = run_and_check(seed, pipeline, rows=3000)
        calm = World(pipeline, partitions(seed, 3000), seed).finish()
        assert [t.learner.to_bytes() for t in faulted[1::2]] == [t.learner.to_bytes() for t in calm[1::2]]


async def marks_before_cells_are_acknowledged(tasks, journal, now, final):
    for task in tasks:
        await task.write_changes(now, final)
        task.report(now)
        task.mark()
    await journal.flush()
    for task in tasks:
        task.store.settle()
    await journal.flush()


async def deletes_before_the_manifest_is_acknowledged(tasks, journal, now, final):
    for task in tasks:
        await task.write_changes(now, final)
        task.report(now)
    await journal.flush()
    for task in tasks:
        task.mark()
        task.store.settle()
    await journal.flush()


async def reports_after_the_manifest(tasks, journal, now, final):
    for task in tasks:
        await task.write_changes(now, final)
    await journal.flush()
    for step in (lambda task: task.mark(), lambda task: task.report(now)):
        for task in tasks:
            step(task)
        await journal.flush()
    for task in tasks:
        task.store.settle()
    await journal.flush()


def assert_is_caught(protocol, more="", **clocks):
    def run_all():
        for seed in range(25):
            run_and_check(seed, parse_pipeline(STREAM + ROLLUP + more), protocol=protocol, **clocks)

    with pytest.raises((AssertionError, LostDataError)):
        run_all()


@pytest.mark.parametrize(
    "protocol",
    [
        marks_before_cells_are_acknowledged,
        deletes_before_the_manifest_is_acknowledged,
        reports_after_the_manifest,
    ],
)
def test_the_simulation_catches_steps_in_the_wrong_order(protocol):
    assert_is_caught(protocol)


def test_the_simulation_catches_a_restore_that_uses_versions_above_the_manifest(monkeypatch):
    newest_complete = store.newest_complete
    monkeypatch.setattr(store, "newest_complete", lambda chunks, at_most: newest_complete(chunks, 2**64))
    assert_is_caught(checkpoint)
