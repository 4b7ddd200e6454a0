import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas import snapshots
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.aggregate.state import STATE_FORMAT
from sketchwood.workers.rollups import folding
from sketchwood.workers.rollups.summaries import frequent, hll, per_key, quantiles, theta
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.store import StateStore
from tests.support.engine import batch_of
from tests.support.recount import Recount
from tests.support.simulated_kafka import SimulatedJournal
from tests.support.simulation import FAULTS, LOSSES, Aggregator, Worker, World

MINUTE = 60 * SECOND
STREAM = """
name = "simulated"
[streams.s]
time = "ts"
fields = { site = "text", user = "integer", x = "number", label = "text", page = "text", n = "integer" }
"""
ROLLUP = '[[streams.s.rollups]]\nby = ["site"]\nevery = "1m"\ntotals = ["n"]\n'
SKETCHES = """
distinct = ["user"]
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
            "site": random.choice(list("abcdef"), rows),
            "user": random.integers(0, 10_000, rows),
            "x": x,
            "label": np.where((x > 0.5) ^ (np.arange(rows) > rows / 2), "yes", "no"),
            "page": random.choice(list("pqrstuvw"), rows),
            "n": np.arange(rows) + partition * rows,
        }
        times = np.linspace(0, minutes * MINUTE, rows) + 1000 * MINUTE - late
        batches.append(batch_of(pa.record_batch(columns), times))
    return batches


KEEP = 'keep = "12m"'
# The data runs from minute 1,000 to 1,040. The clock is behind it, and ends at about 1,035.
SKEWED_CLOCKS = {"now": 1000 * MINUTE, "tick": 1_400_000, "skew": 10 * MINUTE}
STEPS = 1500
SMALL_LIMITS = {
    "state": {"CHUNK_SIZE": 300, "_CHANGES_IN_A_MANIFEST": 1},
    "rollups": {"BYTES_AT_ONCE": 3000, "_FULL": 500, "_PAGES_IN_A_RANGE": 4, "_WORTH_COPYING": 50},
    "agents": {"BYTES_AT_ONCE": 3000, "_DELTAS_TO_FOLD": 3},
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """So that a few hundred rows take the paths that millions do."""
    for folder, limits in SMALL_LIMITS.items():
        modules = [m for name, m in sys.modules.items() if name.startswith(f"sketchwood.workers.{folder}.")]
        for name, value in limits.items():
            users = [module for module in modules if hasattr(module, name)]
            assert users, name
            for module in users:
                monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(folding.split, "__defaults__", (600,))
    monkeypatch.setattr(snapshots.chunks_of, "__defaults__", (300,))


def paths_in(view, stores, definition):
    """Which of the paths that the small limits open this view has been through."""
    coverage, pages = view.coverage(definition), [page for store in stores for page in store.pages.values()]
    manifests = [store.manifest for store in stores if store.manifest]
    states = [STATE_FORMAT.decode(manifest.state) for manifest in manifests]
    heard = [each for state in states for each in state.heard.values()]
    paths = {
        "exact view": not coverage.unread,
        "bounded view": 0 < coverage.unread < np.inf,
        "shards at different deltas": len({state.heard[0].applied for state in states if 0 in state.heard})
        > 1,
        "index": any(manifest.index for manifest in manifests),
        "page in chunks": any(page.chunks > 1 for page in pages),
        "folding": any(page.label[0] == 0 for page in pages),
        "coarse level": any(page.label[0] > 0 for page in pages),
        "offset held back": any(m.offset < s.read_to for m, s in zip(manifests, states, strict=True)),
        "exact view after resend": not coverage.unread and any(each.resent for each in heard),
    }
    return [path for path, is_taken in paths.items() if is_taken]


def run_and_check(seed, settings="", *, rows=200, faults=FAULTS, protocol=checkpoint, **clocks):
    """Returns the world and its last ingest tasks."""
    pipeline, batches = parse_pipeline(STREAM + ROLLUP + settings), partitions(seed, rows)
    (definition,) = pipeline.rollups_of("s")
    truth, world = Recount(definition, batches), World(pipeline, batches, seed, protocol, **clocks)

    def check(view):
        truth.check(view)
        world.seen.update(paths_in(view, world.replica.stores.get(definition.id, ()), definition))

    world.suffer(STEPS, check, faults)
    tasks = world.finish()
    if world.has_lost_records:
        world.resend_undisturbed()
    check(view := world.view())
    coverage = view.coverage(definition)
    assert (coverage.offsets, coverage.unread) == ({0: rows, 1: rows}, 0)
    assert_no_garbage(world)
    return world, tasks


def assert_no_garbage(world):
    """Each changelog holds one manifest a store, and its pages. No aggregator waits for a chunk."""
    for (role, slot), log in world.changelogs.items():
        disk = log.as_disk()
        for key in {key[: keys.STORE_SIZE] for key in disk.values}:
            store = StateStore(disk, key)
            assert len(set(store.stored_keys()) - store.live_keys()) == 1
            assert role is not Aggregator or store.manifest.offset == world.merge[slot].end


def seen_in(seeds, *arguments, **options):
    return sum((run_and_check(seed, *arguments, **options)[0].seen for seed in seeds), Counter())


@pytest.mark.parametrize("keep", ["", KEEP])
def test_every_view_is_exact_through_any_schedule_of_faults(keep):
    assert seen_in(range(6), keep).keys() >= {
        *("exact view", "bounded view", "shards at different deltas", "lost checkpoint", "offset held back"),
        *("index", "page in chunks", "folding", "coarse level", "compaction during a restore"),
    }


@pytest.mark.parametrize("more", ["", KEEP, "max_groups = 1"])
def test_a_view_is_exact_or_refuses_when_topics_lose_records_and_resend_mends_it(more):
    assert seen_in(range(6), more, faults=FAULTS | LOSSES).keys() >= {"refusal", "exact view after resend"}


@pytest.mark.parametrize(
    ("more", "faults"),
    [("", FAULTS), ('keep = "25m"', FAULTS), ("max_groups = 1", FAULTS | LOSSES)],
    ids=["plain", "expiry", "group limit and losses"],
)
def test_every_sketch_at_every_level_holds_its_own_rows_through_any_schedule_of_faults(more, faults):
    assert run_and_check(0, SKETCHES + more, faults=faults)[0].seen["coarse level"]


@pytest.mark.parametrize(
    "summary", [theta.Theta, hll.Hll, per_key.PerKey, quantiles.Quantiles, frequent.Frequent]
)
def test_the_simulation_catches_a_sketch_that_is_wrong_beside_right_counts(summary, monkeypatch):
    def keep_the_first(self, column, order, runs):
        return column.take(order[np.cumsum(runs.lengths) - runs.lengths])

    monkeypatch.setattr(summary, "merge_runs", keep_the_first)
    with pytest.raises(AssertionError, match=f"{summary.setting} of"):
        run_and_check(0, SKETCHES)


def test_workers_whose_clocks_disagree_about_what_has_expired_do_no_harm():
    for seed in range(4):
        world, _ = run_and_check(seed, KEEP, **SKEWED_CLOCKS)
        horizon = world.view().coverage(world.pipeline.definitions[0]).horizon
        assert 1005 * MINUTE < horizon <= world.now + world.skew - 12 * MINUTE
        pages = [
            page for stores in world.replica.stores.values() for s in stores for page in s.pages.values()
        ]
        assert min(folding.label_of(page).last_start for page in pages) >= horizon


@pytest.mark.parametrize("minutes_behind", [5, 20, 120])
def test_rows_behind_another_partitions_horizon_are_counted_once_through_any_faults(minutes_behind):
    pipeline = parse_pipeline(STREAM + ROLLUP + KEEP)
    (definition,) = pipeline.definitions
    for seed in range(2):
        fast, slow = partitions(seed, 200)
        slow = replace(slow, times=slow.times - minutes_behind * MINUTE)
        world = World(pipeline, [fast, slow], seed)
        world.finish([0])
        late = np.count_nonzero(slow.times < world.view().coverage(definition).horizon)

        def check(view, late=late):
            assert 1 not in (reports := view.reports(definition)).latest or reports.too_late(1) <= late

        world.suffer(STEPS, check)
        world.finish()
        assert world.view().reports(definition).too_late(1) == late


@pytest.mark.parametrize("faults", [FAULTS, FAULTS | LOSSES], ids=["faults", "losses"])
def test_learners_and_the_global_model_end_byte_for_byte_as_they_would_without_faults(faults, monkeypatch):
    monkeypatch.undo()  # a learner would be thousands of small chunks
    monkeypatch.setattr(snapshots.chunks_of, "__defaults__", (2000,))
    world, faulted = run_and_check(0, MODEL, rows=3000, faults=faults)
    calm_world, model = World(world.pipeline, world.partitions, 0), world.pipeline.model("m")
    calm = calm_world.finish()
    assert [t.learner.to_bytes() for t in faulted[1::2]] == [t.learner.to_bytes() for t in calm[1::2]]
    assert world.view().model(model) == calm_world.view().model(model) is not None


def assert_is_caught(**options):
    with pytest.raises((AssertionError, LostDataError)):
        seen_in(range(20), **options)


def test_the_simulation_catches_a_writer_that_does_not_check_that_it_has_won(monkeypatch):
    monkeypatch.setattr(SimulatedJournal, "is_sole_writer", lambda *_: True)
    assert_is_caught()


def test_the_simulation_catches_a_restore_that_takes_the_latest_of_tied_manifests(monkeypatch):
    def latest(store):
        manifests = filter(keys.is_manifest, store.stored_keys())
        return max(manifests, key=lambda key: (keys.page_of(key).sequence, store.disk.get(key)), default=None)

    monkeypatch.setattr(StateStore, "_winning_manifest", latest)
    assert_is_caught()


def test_the_simulation_catches_a_writer_id_that_is_kept_through_a_restore(monkeypatch):
    new = Worker.new_writer_id
    monkeypatch.setattr(Worker, "new_writer_id", lambda self: vars(self).setdefault("writer", new(self)))
    assert_is_caught()


@pytest.mark.parametrize(
    "order",
    ["pages flush send flush manifest flush settle flush", "pages flush manifest settle flush send flush"],
)
def test_the_simulation_catches_steps_in_the_wrong_order(order):
    async def protocol(tasks, journal, now, final):
        for step in order.split():
            if step == "flush":
                await journal.flush()
            for task in tasks:
                if step == "pages":
                    await task.write_pages(now, final)
                    task.store.write_index_if_due()
                elif step == "manifest":
                    task.write_manifest()
                elif step == "send" and journal.is_sole_writer(0):
                    await task.send(now)
                elif step == "settle" and journal.is_sole_writer(0):
                    task.store.settle()
        return not journal.is_sole_writer(0)

    assert_is_caught(protocol=protocol)
