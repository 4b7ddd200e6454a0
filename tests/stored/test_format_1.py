"""The steps of carrying format 1 over, on what the first release stored."""

import asyncio
import json
import shutil
import tarfile
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import msgspec
import pytest

from sketchwood.schemas.batch import Copy
from sketchwood.schemas.dead_letters import names_in
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import load_pipeline, parse_pipeline
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.format_1 import ledger
from sketchwood.workers.agents.format_1.ledger import CELLS, FORMAT, GLOBAL, MARKERS, MODEL, Ledger
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Source, restore_task
from sketchwood.workers.client import Client
from sketchwood.workers.kafka.format_1 import AggregatorUpgrade, upgrade_partition
from sketchwood.workers.kafka.layout import merge_partition
from sketchwood.workers.kafka.topics import BrokerError, Topic
from sketchwood.workers.rollups.page import PageType
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.disk import RocksDisk, open_database
from sketchwood.workers.state.manifest import change_of
from sketchwood.workers.state.store import BrokenCheckpointError
from tests.stored import topics
from tests.stored.pipeline import FOLDER, PIPELINE, ROWS, alike, answers
from tests.support.engine import ingest
from tests.support.folders import Killed, killed_at_write, stored_keys
from tests.support.memory_disk import MemoryDisk

RECORDED = topics.load(1)
OLD = parse_pipeline(RECORDED["pipeline"].replace("{name}", "old"))
USERS = OLD.users_of("rows")
SOURCE = Source(
    0, 2, RECORDED["ids"][topics.INPUTS["rows"]], changelog_id=RECORDED["ids"]["ingest-changelog"]
)


@pytest.fixture
def then(tmp_path, monkeypatch):
    """The answers of the folder, which is unpacked as `state`."""
    with tarfile.open(FOLDER / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return alike(json.loads(Path("answers.json").read_text()))


def test_a_folder_whose_upgrade_is_killed_answers_as_before_and_the_next_run_completes_it(then):
    pipeline = load_pipeline(Path("pipeline.toml"))
    for write in count(0, 7):
        state = shutil.copytree("state", Path(str(write)))
        try:
            with killed_at_write(write):
                ingest(pipeline, state, {})
            break
        except Killed:
            assert answers(Client(pipeline, state=state)) == then
        assert answers(ingest(pipeline, state, {})) == then
        assert not stored_keys(state, FORMAT)
    assert write > 30


def test_rollups_and_models_that_are_out_of_the_file_wait_until_they_are_put_back(then):
    ingest(parse_pipeline(PIPELINE.partition("[[streams.rows.rollups]]\ndistinct")[0]), Path("state"), {})
    assert stored_keys("state", FORMAT)
    assert answers(Client("pipeline.toml", state="state")) == then
    assert answers(ingest(parse_pipeline(PIPELINE), Path("state"), {})) == then
    assert not stored_keys("state", FORMAT)


def test_a_folder_that_lacks_a_cell_is_an_error_for_a_query_and_for_a_run(then):
    pipeline = parse_pipeline(PIPELINE)
    with closing(RocksDisk(open_database(Path("state/run.rocksdb")))) as disk:
        *_, last = Ledger(disk, pipeline.definitions[0].id, GLOBAL).cells(CELLS)
        disk.apply((key, None) for key in last.chunks)
    with pytest.raises(LostDataError, match="stored cells are missing"):
        Client(pipeline, state="state").query("SELECT up, count(*) FROM rows GROUP BY up")
    with pytest.raises(LostDataError, match="stored cells are missing"):
        ingest(pipeline, Path("state"), {})


class OneSlot:
    """A journal on one slot of a recorded changelog, where each record lands at once."""

    def __init__(self, role="ingest", slot=0):
        self.stored = MemoryDisk()
        self.stored.apply((key, value) for key, value, _ in RECORDED["records"][f"{role}-changelog"][slot])
        self.is_alone, self.sent = True, []

    def disk(self, slot):
        return self.stored

    def position(self, slot):
        return 0

    def is_sole_writer(self, slot):
        return self.is_alone

    def put(self, slot, key, value):
        self.stored.apply([change_of(key, value, 0)])

    def send_to_aggregator(self, definition_id, shard, record):
        self.sent.append(record)

    def publish(self, topic, outputs):
        pass

    async def flush(self):
        pass

    make_room = flush

    def upgraded(self, user):
        upgrade_partition([user], SOURCE, self, 0)
        return restore_task(user, SOURCE, self, 0, b"newwrite")


def test_cells_become_many_small_deltas_that_stay_unsent_until_the_task_has_won(monkeypatch):
    monkeypatch.setattr(ledger, "_PAGE_BYTES", 5000)
    journal = OneSlot()
    task = journal.upgraded(USERS[0])
    deltas = [PageType(USERS[0]).from_bytes(task.store.read(page)) for page in task.store.pages.values()]
    assert [number for number, _ in task.state.unsent] == list(range(1, len(deltas) + 1))
    assert len(deltas) > 10
    assert sum(delta.rows.sum() for delta in deltas) == task.state.tally.accepted == ROWS
    assert not journal.sent
    asyncio.run(checkpoint([task], journal, 0))
    assert len(journal.sent) == 4 * (len(deltas) + 1)


def test_a_horizon_is_carried_over():
    expiry = OneSlot().upgraded(USERS[3]).state.expiry
    last_time = 1_700_000_000 + 3 * 2 * ROWS
    assert 20 * 60 <= last_time - expiry.horizon / 10**6 <= 22 * 60


@pytest.mark.parametrize("user", USERS, ids=str)
def test_an_old_dead_letter_is_missed_by_the_tasks_that_it_names(user):
    task = OneSlot().upgraded(user)
    assert (task.offset, task.state.tally.rejected) == (ROWS + 2, 2)
    for _, _, headers in RECORDED["records"]["dead-letters"][0]:
        facts = dict(headers)
        offset, names = int(facts["sketchwood.offset"]), names_in(facts["sketchwood.missed-by"])
        assert task.missed(Copy(offset, names))
        assert not task.missed(Copy(offset, names - {n for n in names if n[:8] == task.misses.name[:8]}))


def test_a_writer_that_has_not_won_deletes_nothing():
    journal = OneSlot()
    before, journal.is_alone = dict(journal.stored.values), False
    for _ in range(2):  # the second time it finds its manifest
        with pytest.raises(BrokerError, match="If that one is of an earlier release, stop it"):
            upgrade_partition(USERS[:1], SOURCE, journal, 0)
    assert before.items() <= journal.stored.values.items()


@pytest.mark.parametrize(("user", "space"), [(USERS[0], CELLS), (USERS[4], MODEL)], ids=["rollup", "model"])
def test_a_changelog_that_lacks_a_cell_is_an_error(user, space):
    journal = OneSlot()
    journal.put(0, next(Ledger(journal.stored, user.id, 0).cells(space)).chunks[0], None)
    with pytest.raises(BrokenCheckpointError, match="stored cells are missing"):
        journal.upgraded(user)


def test_a_fence_whose_manifest_is_gone_is_an_error_and_no_fresh_start():
    journal = OneSlot()
    journal.upgraded(USERS[0])
    journal.stored.apply((key, None) for key in list(journal.stored.values) if keys.is_manifest(key))
    with pytest.raises(BrokenCheckpointError, match="missing"):
        journal.upgraded(USERS[0])


def test_a_disk_to_which_an_old_standby_has_copied_manifests_is_built_again():
    journal = OneSlot()
    journal.upgraded(USERS[0])
    journal.stored.apply(
        [(key, value[8:]) for key, value in journal.stored.values.items() if keys.is_manifest(key)]
    )
    with pytest.raises(BrokenCheckpointError, match="earlier release has written to this disk"):
        journal.upgraded(USERS[0])


def upgraded_aggregator(definition, has_missed_snapshots=False):
    slot = merge_partition(definition.id, 0)
    journal = OneSlot("aggregate", slot)
    ((key,),) = [cell.chunks for cell in Ledger(journal.stored, definition.id, GLOBAL).cells(MARKERS)]
    *envelope, marker = msgspec.msgpack.decode(journal.stored.get(key))
    state = msgspec.msgpack.decode(marker["state"])
    state[2]["heard"][0]["since"] = int(has_missed_snapshots)
    journal.put(
        0, key, msgspec.msgpack.encode([*envelope, marker | {"state": msgspec.msgpack.encode(state)}])
    )
    AggregatorUpgrade(OLD, Topic("old.merge", "", 4)).take_up((0, 0), journal, slot)
    return restore_aggregate(definition, 0, journal, slot, b"newwrite")


def view_after(aggregator, ingest_journal, tasks):
    asyncio.run(checkpoint(tasks, ingest_journal, 0))
    for record in ingest_journal.sent:
        aggregator.receive(aggregator.offset, record)
    asyncio.run(checkpoint([aggregator], aggregator.journal, 0))
    return GlobalView({aggregator.definition.id: [aggregator.store]}, 0)


def test_the_global_model_never_goes_back_while_its_partitions_are_upgraded():
    view = view_after(upgraded_aggregator(USERS[4]), OneSlot(), [])
    assert view.model_version(USERS[4]) == 2 * ROWS


@pytest.mark.parametrize("definition", [USERS[1], USERS[4]], ids=str)
def test_an_aggregator_that_had_missed_snapshots_needs_no_resend(definition):
    journal = OneSlot()
    view = view_after(upgraded_aggregator(definition, True), journal, [journal.upgraded(definition)])
    assert view.coverage(definition).offsets[0] == ROWS + 2


def test_an_ingest_changelog_that_was_lost_before_the_upgrade_is_still_an_error():
    journal = OneSlot()
    journal.stored = MemoryDisk()
    task = restore_task(USERS[1], replace(SOURCE, first_offset=ROWS), journal, 0, b"newwrite")
    with pytest.raises(LostDataError, match="the ingest changelog was lost"):
        view_after(upgraded_aggregator(USERS[1]), journal, [task]).coverage(USERS[1])
