"""When a learner stops waiting for a partition that has sent nothing."""

import numpy as np
import pytest

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.joins import JOIN_FORMAT, Forwarded
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.ingest import Source, restore_task
from sketchwood.workers.agents.join.columns import encode_rows, with_places
from tests.support.bank import model_table, pipeline_text
from tests.support.join_simulation import JoinWorld
from tests.support.memory_disk import MemoryDisk
from tests.support.payments import DAY, FEATURES, payments
from tests.support.simulated_kafka import Log, Producer, SimulatedJournal

PIPELINE = parse_pipeline(pipeline_text(model_table()).replace("{name}", "bank"))
NOW = 1_800_000_000 * SECOND


class TwoPartitions:
    """Partition 0 has sent 100 rows, at second 0, and is idle."""

    def __init__(self, span):
        world = JoinWorld(PIPELINE, [], 0)
        journal = SimulatedJournal(world, Producer(world.random), Log(), MemoryDisk())
        self.task, rows = (
            restore_task(world.model, Source(0, 1), journal, 0, b"a writer"),
            payments(100).rows(labelled=True),
        )
        rows.times[:] = NOW - np.linspace(span, 0, 100)
        self.hear(0, 0, rows=encode_rows(with_places(rows, ["id", *FEATURES, "fraud"])))

    def hear(self, second, partition=1, **said):
        """Returns the rows learned."""
        for record in (
            Forwarded(False, partition, 100, inputs=[2], **said),
            Forwarded(False, 0, 100, is_idle=True, inputs=[2]),
        ):
            self.task.receive_forwarded(self.task.offset, NOW + second * SECOND, JOIN_FORMAT.encode(record))
            while self.task.is_busy:
                self.task.work()
        return self.task.state.tally.learner_rows


@pytest.mark.parametrize("span", [SECOND, DAY])
def test_a_partition_that_is_silent_or_has_a_backlog_is_waited_for_however_long(span):
    inputs = TwoPartitions(span)
    assert inputs.hear(3600, partition=0) == inputs.hear(3601) == 0
    assert inputs.hear(3602, watermark=NOW - span // 2) == 50
    assert inputs.hear(3603, is_idle=True) == 100


def test_live_rows_go_on_as_soon_as_the_other_partition_is_idle():
    assert TwoPartitions(SECOND).hear(0, is_idle=True) == 100


def test_replayed_history_waits_until_the_other_partition_is_still_idle_two_seconds_later():
    inputs = TwoPartitions(DAY)
    assert inputs.hear(1, is_idle=True) == 0
    assert inputs.hear(10, is_idle=True, age=9 * SECOND) == 0  # its worker has stalled since it looked
    assert inputs.hear(11, is_idle=True) == 100
