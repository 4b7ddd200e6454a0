import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.batch import Batch, Copy
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.model_updates import UPDATE_FORMAT
from sketchwood.workers.agents.ingest import Arrival
from sketchwood.workers.agents.model_pace import SnapshotPace, StorePace
from sketchwood.workers.agents.resend import whole_state
from tests.support.metered import MeteredRun

FEATURES = [f"x{n}" for n in range(10)]
PIPELINE = f"""
name = "shop"
streams.visits.fields = {{ {", ".join(f'{name} = "number"' for name in FEATURES)}, bought = "boolean" }}
models.buyer = {{ stream = "visits", kind = "cvfdt", features = {FEATURES}, label = "bought" }}
"""
VALUES = np.random.default_rng(0).random((10, 100_000))


def visits(start, end, is_flipped=False):
    columns = dict(zip(FEATURES, VALUES[:, start:end], strict=True))
    bought = (columns["x0"] + columns["x1"] > 1) ^ is_flipped
    offsets = np.arange(start, end)
    return Batch(pa.record_batch(columns | {"bought": bought}), np.zeros_like(offsets), offsets)


class Shop(MeteredRun):
    """Its trees have learned and stored 20,000 rows each."""

    def __init__(self, partitions=1):
        super().__init__(PIPELINE, partitions)
        self.model, self.sent = self.pipeline.model("buyer"), 0
        self.send(20_000)

    def send(self, rows, is_flipped=False, **options):
        self.sent += rows
        self.step(*[visits(self.sent - rows, self.sent, is_flipped)] * len(self.sources), **options)
        return self.describe("buyer")

    def wait(self, seconds):
        for _ in range(seconds // 2):
            self.step()
        return self.describe("buyer")

    def resend(self):
        records = whole_state(self.model, 0, self.tasks[0][0].store, b"attempt", 0)
        self.ingest.sent[self.model.id, 0] += [record for _, record in records]
        self.deliver()
        return self.describe("buyer")

    @property
    def published(self):
        return UPDATE_FORMAT.decode(self.aggregate.published["shop.models"][-1])

    @property
    def stored_offset(self):
        return self.tasks[0][0].store.manifest.offset


def test_between_snapshots_a_model_covers_only_its_own_rows_and_is_not_behind():
    shop = Shop()
    described = [shop.send(10) for _ in range(50)]
    assert [each["received"] for each in described] == list(range(20_010, 20_501, 10))
    assert all(each["covers"]["offsets"] == {"visits": {"0": each["seen"]}} for each in described)
    assert not any(each["warnings"] or each["covers"]["missing"] for each in described)
    assert len({each["seen"] for each in described}) == 2
    assert 30 < max(each["covers"]["age_s"] for each in described) <= 90


def test_a_first_model_comes_at_once_and_has_every_row_soon_after_input_pauses():
    shop = Shop(partitions=2)
    assert shop.describe("buyer")["seen"] == shop.published.version == 40_000
    for _ in range(20):
        assert shop.send(10)["seen"] < 2 * shop.sent
        assert shop.wait(2)["seen"] == shop.published.version == 2 * shop.sent
    assert shop.published.model == shop.view.model(shop.model)


def test_a_clean_stop_stores_sends_and_publishes_every_row():
    shop = Shop()
    assert shop.send(10, final=True)["seen"] == shop.stored_offset == shop.published.version == 20_010


def test_a_drift_event_is_followed_by_a_snapshot_and_an_update_at_once():
    shop = Shop()
    while not shop.ingest.published["shop.drift"]:
        before, described = shop.describe("buyer"), shop.send(200, is_flipped=True)
    assert before["seen"] == 20_000
    assert described["seen"] == shop.published.version == shop.sent


@pytest.mark.parametrize(("has_drifted", "is_paused", "most"), [(True, False, 65), (False, True, 170)])
def test_an_hour_of_drift_events_or_of_pauses_does_not_defeat_the_pacing(has_drifted, is_paused, most):
    pace, sent = SnapshotPace(), 0
    for step in range(1800):
        rows, now = 100_000 + step, (10**9 + 2 * step) * SECOND
        if pace.claim(rows, now, has_drifted=has_drifted, is_paused=is_paused):
            pace.note(rows, 100_000, now)
            sent += 1
    assert 60 <= sent <= most


@pytest.mark.parametrize(
    ("rows", "replay_s", "is_fleeting", "due_after_s"),
    [(1, 0, False, 1800), (1, 0, True, 30), (1, 5, False, 30), (900_000, 0, False, 30), (10**6, 0, False, 0)],
)
def test_a_learner_is_stored_sooner_if_its_replay_is_slow_or_unsure(rows, replay_s, is_fleeting, due_after_s):
    pace = StorePace()
    pace.note(0, 8_000_000, 0)
    due = (
        pace.is_due(rows, s * SECOND, replay_s=replay_s, is_input_fleeting=is_fleeting) for s in range(9999)
    )
    assert list(due).index(True) == due_after_s


def test_a_crash_long_after_the_last_store_gives_the_same_model_and_covers_never_goes_back():
    shop, calm = Shop(), Shop()
    for _ in range(50):
        before = shop.send(10)
    assert shop.stored_offset == 20_000 < before["seen"]
    shop.restart_ingest()
    shop.sent = 20_000
    assert shop.send(10)["covers"]["offsets"] == before["covers"]["offsets"]
    shop.send(490)
    calm.send(500)
    assert shop.wait(2)["seen"] == calm.wait(2)["seen"] == 20_500
    assert shop.view.model(shop.model) == calm.view.model(calm.model)


def test_a_lost_snapshot_of_an_unstored_learner_is_not_claimed_and_comes_again_by_itself():
    shop = Shop()
    shop.send(10)
    shop.step(is_lost=True)
    described = shop.wait(2)
    assert (described["seen"], described["covers"]["offsets"]) == (20_000, {"visits": {"0": 20_000}})
    assert shop.wait(90)["seen"] == 20_010
    assert shop.stored_offset == 20_000


def test_one_resend_mends_a_model_whose_learner_has_gone_on_since_it_was_stored():
    shop = Shop()
    shop.send(10, final=True, is_lost=True)
    with pytest.raises(LostDataError, match="sketchwood resend"):
        shop.send(10)
    assert shop.resend()["covers"]["offsets"] == {"visits": {"0": 20_010}}
    assert shop.send(10)["seen"] == 20_010
    assert shop.wait(90)["seen"] == 20_030


def test_a_resent_dead_letter_is_stored_at_once_so_that_a_crash_does_not_undo_it():
    shop = Shop()
    ((task,),) = shop.tasks
    task.receive(Arrival(visits(0, 0), 20_001, rejected=[20_000]), shop.now)
    copies = {20_001: Copy(20_000, frozenset([task.misses.name]))}
    task.receive(Arrival(visits(20_001, 20_002), 20_002, copies=copies), shop.now)
    shop.step()
    shop.restart_ingest()
    assert shop.stored_offset == 20_002
    assert shop.wait(2)["seen"] == 20_001


def test_the_aggregator_writes_a_snapshot_once_however_many_partitions_there_are():
    shop = Shop(partitions=6)
    shop.uncompressed.clear()
    for turn in range(6):
        shop.tasks[turn][0].receive(Arrival(visits(20_000, 20_010), 20_010), shop.now)
        shop.step()
    assert shop.wait(2)["seen"] == 120_060
    assert shop.uncompressed["aggregate-changelog"] < 1.1 * shop.uncompressed["merge"]
    assert shop.uncompressed["models"] < 1.1 * shop.uncompressed["merge"]
