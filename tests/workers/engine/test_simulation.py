from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas import snapshots
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.engine.cells import CellType
from sketchwood.workers.engine.ingest import rollup
from sketchwood.workers.engine.store import keys, ledger
from sketchwood.workers.engine.store.checkpoint import checkpoint
from tests.support.engine import batch_of
from tests.support.simulation import World

MINUTE = 60 * SECOND
STREAM = """
name = "simulated"
[streams.s]
time = "ts"
fields = { site = "text", user = "integer", x = "number", label = "text" }
"""
ROLLUP = '[[streams.s.rollups]]\nby = ["site"]\nevery = "1m"\ndistinct = ["user"]\n'
MODEL = '[models.m]\nstream = "s"\nkind = "cvfdt"\nfeatures = ["x", "site"]\nlabel = "label"\n'


def partitions(seed, rows, minutes=40):
    random = np.random.default_rng(seed)
    batches = []
    for _ in range(2):
        late = random.exponential(3 * MINUTE, rows) * (random.random(rows) < 0.2)
        x = random.random(rows)
        columns = {
            "site": random.choice(["a", "b"], rows),
            "user": random.integers(0, 10_000, rows),
            "x": x,
            "label": np.where((x > 0.5) ^ (np.arange(rows) > rows / 2), "yes", "no"),
        }
        times = np.linspace(0, minutes * MINUTE, rows) + 1000 * MINUTE - late
        batches.append(batch_of(pa.record_batch(columns), times))
    return batches


def recount(batches, offsets, start):
    counts = Counter()
    for partition, batch in enumerate(batches):
        below = offsets.get(partition, 0)
        sites = batch.columns["site"].to_pylist()[:below]
        counts.update(site for site, time in zip(sites, batch.times, strict=False) if time >= start)
    return counts


def run_and_check(seed, pipeline, rows=200, protocol=checkpoint):
    batches = partitions(seed, rows)
    definition = pipeline.rollups_of("s")[0]
    everything = {0: rows, 1: rows}

    def counted(view):
        counts = Counter()
        for cell in view.cells(definition):
            counts[cell.group[0]] += CellType(definition).load(cell.data).rows
        coverage = view.coverage(definition)
        return counts, coverage.offsets, coverage.horizon or 0

    def check(view):
        counts, offsets, start = counted(view)
        assert recount(batches, offsets, start) <= counts <= recount(batches, everything, start)

    world = World(pipeline, batches, seed, protocol)
    world.suffer(700, check)
    tasks = world.finish()
    counts, offsets, start = counted(world.view())
    assert offsets == everything
    assert counts == recount(batches, everything, start)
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


@pytest.mark.parametrize("seed", range(15))
def test_a_last_owner_leaves_one_version_of_each_live_cell_and_no_expired_one(seed):
    world, _ = run_and_check(seed, parse_pipeline(STREAM + ROLLUP + 'keep = "12m"'))
    horizon = world.view().coverage(world.pipeline.definitions[0]).horizon
    cells = Counter(keys.cell_of(key) for key in world.changelogs["merge"].live())
    del cells[keys.MARKER_CELL]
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
        task.ledger.settle()
    await journal.flush()


async def deletes_before_the_marker_is_acknowledged(tasks, journal, now, final):
    for task in tasks:
        await task.write_changes(now, final)
        task.report(now)
    await journal.flush()
    for task in tasks:
        task.mark()
        task.ledger.settle()
    await journal.flush()


async def reports_after_the_marker(tasks, journal, now, final):
    for task in tasks:
        await task.write_changes(now, final)
    await journal.flush()
    for step in (lambda task: task.mark(), lambda task: task.report(now)):
        for task in tasks:
            step(task)
        await journal.flush()
    for task in tasks:
        task.ledger.settle()
    await journal.flush()


def assert_is_caught(protocol):
    def run_all():
        for seed in range(25):
            run_and_check(seed, parse_pipeline(STREAM + ROLLUP), protocol=protocol)

    with pytest.raises((AssertionError, LostDataError)):
        run_all()


@pytest.mark.parametrize(
    "protocol",
    [
        marks_before_cells_are_acknowledged,
        deletes_before_the_marker_is_acknowledged,
        reports_after_the_marker,
    ],
)
def test_the_simulation_catches_steps_in_the_wrong_order(protocol):
    assert_is_caught(protocol)


def test_the_simulation_catches_a_restore_that_uses_versions_above_the_marker(monkeypatch):
    newest_complete = ledger.newest_complete
    monkeypatch.setattr(ledger, "newest_complete", lambda chunks, at_most: newest_complete(chunks, 2**64))
    assert_is_caught(checkpoint)
