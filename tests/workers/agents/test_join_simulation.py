"""Late labels under a seeded schedule of crashes, frozen writers and compaction."""

from collections import Counter

import numpy as np
import pytest

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.ingest import JoinTask
from sketchwood.workers.agents.join import merge, page_queue, waiting
from sketchwood.workers.models import kind_of
from sketchwood.workers.state import keys
from sketchwood.workers.state.store import StateStore
from tests.support.bank import model_table, pipeline_text
from tests.support.join_simulation import Joiner, JoinWorld
from tests.support.payments import DAY, HOUR, payments
from tests.support.simulation import FAULTS

PAYMENTS = payments(1200, days=4)
TABLE = model_table(labels='wait = "1d", default = false').replace("cvfdt", "linear")
PIPELINE = parse_pipeline(pipeline_text(TABLE.replace(', "terminal"', "")).replace("{name}", "bank"))
NO_RESEND = FAULTS | {"resend": 0}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(page_queue, "_PAGE_SIZE", 4000)
    monkeypatch.setattr(merge, "_ROWS_AT_ONCE", 1)
    monkeypatch.setattr(merge, "_ROWS_AN_INPUT", 30)
    monkeypatch.setattr(waiting, "_SPARE_STEPS", 4)


def world_of(seed, jitter=0):
    """Some labels never come, and some come too late."""
    random = np.random.default_rng(0)
    delays = random.integers(0, DAY * 5 // 4, len(PAYMENTS))
    partitions = []
    for batch in (
        PAYMENTS.rows(),
        PAYMENTS.verdicts(PAYMENTS.times + delays, random.random(len(delays)) < 0.7),
    ):
        times = batch.times - random.integers(0, jitter + 1, len(batch))
        for rows in (np.arange(partition, len(batch), 2) for partition in range(2)):
            partitions.append(type(batch)(batch.columns.take(rows), times[rows], np.arange(len(rows))))
    return JoinWorld(PIPELINE, partitions, seed)


def suffer(world):
    def check(view):
        if model := view.model(world.model):
            assert kind_of(world.model).describe(model)["seen"] == view.model_version(world.model)

    world.suffer(1500, check, NO_RESEND)
    return world.finish()


def outcome(world, task):
    # One that is sent again must be the same, but it may list a class that is first seen later in its batch.
    outputs = {output.value.replace(b',"true":0.0}', b"}") for output in world.published["bank.fraud"]}
    return task.learner.to_bytes(), task.state.tally, outputs, world.view().model(world.model)


def test_a_learner_and_its_outputs_end_as_they_would_without_faults():
    calm, seen = world_of(0), Counter()
    expected = outcome(calm, calm.finish())
    assert len(expected[2]) == len(PAYMENTS) > expected[1].join.learned > 800
    for seed in range(4):
        world = world_of(seed)
        assert outcome(world, suffer(world)) == expected
        store = StateStore(world.changelogs[Joiner, 0].as_disk(), keys.partition_store(world.model.id, 0))
        assert len(set(store.stored_keys()) - store.live_keys()) == 1
        assert not store.labelled(merge.HELD)
        seen += world.seen
    assert seen.keys() >= {"checkpoint amid work", "lost checkpoint"}


def assert_replays_agree(seeds):
    for seed in seeds:
        world, replay = world_of(seed, 6 * HOUR), world_of(seed)
        task, replay.join = suffer(world), world.join
        assert outcome(world, task) == outcome(replay, replay.join_all())


def test_rows_out_of_order_give_the_learner_that_one_pass_over_the_join_topic_gives():
    assert_replays_agree(range(3))


def test_the_simulation_catches_a_release_that_a_restore_does_not_finish(monkeypatch):
    restore = JoinTask.__init__

    def forgetful(task, *arguments):
        restore(task, *arguments)
        task._state.merge.is_releasing = False

    monkeypatch.setattr(JoinTask, "__init__", forgetful)
    with pytest.raises(AssertionError):
        assert_replays_agree(range(10))
