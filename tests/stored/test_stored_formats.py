"""What any release stored opens whole, and what a later one stores is refused clearly."""

import json
import re
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from sketchwood import algorithms
from sketchwood.algorithms.core.errors import FormatError
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.joins import JOIN_FORMAT
from sketchwood.schemas.snapshots import MERGE_FORMAT, Progress
from sketchwood.workers.client import Client
from sketchwood.workers.kafka.format_1 import is_old_merge_record
from sketchwood.workers.state.disk import RocksDisk, open_database
from tests.stored.pipeline import FOLDER, ROWS, answers, write_inputs
from tests.support.commands import invoke


@pytest.fixture(autouse=True, params=sorted(FOLDER.glob("*.tar.xz")), ids=lambda path: path.name)
def unpacked(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def stored(name):
    return msgspec.msgpack.decode(Path(f"{name}.msgpack").read_bytes())


def as_newer(data):
    kind, version, state = msgspec.msgpack.decode(data)
    return msgspec.msgpack.encode([kind, version + 100, state])


def without_versions(data):
    """Also without those of the trees that a model holds."""
    return re.sub(rb"(VFDT|FrozenTree|Classifier|KMeans|PCA)[\x01\x02]", rb"\1", data)


def test_a_state_folder_gives_the_answers_that_it_gave_then():
    then = json.loads(Path("answers.json").read_text())
    assert then["cvfdt"][0] == ROWS
    assert answers(Client("pipeline.toml", state="state")) == then


def test_every_cell_and_learner_goes_on_from_a_state_folder():
    invoke("run", "pipeline.toml", *write_inputs(Path(), 1), "--state", "state")
    client = Client("pipeline.toml", state="state")
    assert list(client.query("SELECT count(*), missing(n) FROM rows").rows[0]) == [2 * ROWS, []]
    seen = {name: client.describe(name)["seen"] for name in client.pipeline.models}
    assert seen.pop("late") == ROWS + ROWS // 2
    assert set(seen.values()) == {2 * ROWS}


def test_records_of_the_merge_topic_open_unless_they_are_of_format_1_which_is_skipped():
    records = stored("records")["merge"]
    if msgspec.msgpack.decode(records[0])[1] == 1:
        assert all(map(is_old_merge_record, records))
        return
    assert not any(map(is_old_merge_record, records))
    merged = map(MERGE_FORMAT.decode, records)
    assert max(record.tally.accepted for record in merged if isinstance(record, Progress)) == ROWS + ROWS // 2


def test_records_of_the_join_topic_open():
    assert (
        sum(len(JOIN_FORMAT.decode(record).ids) for record in stored("records")["join"]) == ROWS + ROWS // 2
    )


def test_every_class_opens_its_old_bytes_and_refuses_newer_ones():
    objects = stored("objects")
    assert len(objects) >= 19
    for name, data in objects.items():
        algorithm = getattr(algorithms, name)
        assert without_versions(algorithm.from_bytes(data).to_bytes()) == without_versions(data), name
        with pytest.raises(FormatError, match="Upgrade Sketchwood"):
            algorithm.from_bytes(as_newer(data))


def test_a_checkpoint_of_a_newer_release_is_refused():
    with closing(RocksDisk(open_database(Path("state/run.rocksdb")))) as disk:
        values = {key: disk.get(key) for key in disk.keys(b"\1", b"\xff")}
        starts = {key: value.find(b"\x93\xaacheckpoint", 0, 20) for key, value in values.items()}
        disk.apply([(k, values[k][:at] + as_newer(values[k][at:])) for k, at in starts.items() if at >= 0])
    with pytest.raises(SketchwoodError, match=r"in format 10\d, and this release reads format"):
        Client("pipeline.toml", state="state").query("SELECT count(*) FROM rows")
