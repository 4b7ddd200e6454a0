"""Rows that waited for a label, and join records that were unread, when an earlier release stopped."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.local.run import LocalRun
from sketchwood.workers.client import Client
from tests.stored.pipeline import FOLDER, ROWS
from tests.support.commands import invoke


@pytest.fixture(autouse=True, params=[1, 2], ids="format-{}".format)
def unpacked(request, tmp_path, monkeypatch):
    with tarfile.open(FOLDER / f"format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def judge(numbers, state):
    file = Path(f"verdicts-{numbers.start}.jsonl")
    file.write_text("".join(json.dumps({"n": n, "late": n % 2 == 0}) + "\n" for n in numbers))
    invoke("run", "pipeline.toml", f"verdicts={file}", "--state", state)
    return Client("pipeline.toml", state=state).describe("late")


def test_every_waiting_row_is_learned_when_its_label_comes_after_the_upgrade():
    before = Client("pipeline.toml", state="state").describe("late")
    assert (before["seen"], before["late_labels"]["waiting_rows"]) == (ROWS // 2, ROWS // 2)
    assert judge(range(ROWS // 2, ROWS - 100), "state")["late_labels"]["waiting_rows"] == 100
    after = judge(range(ROWS - 100, ROWS), "state")
    assert after["seen"] == ROWS
    assert after["version"] > before["version"]
    assert set(after["late_labels"].values()) == {0}


def test_unread_join_records_are_joined_once():
    pipeline = load_pipeline("pipeline.toml")
    with closing(LocalRun(pipeline, Path("new"), 1, wall_clock)) as run:
        for record in 2 * msgspec.msgpack.decode(Path("records.msgpack").read_bytes())["join"]:
            run._journal.forward(pipeline.model("late").join_topic, 0, record)
        for tasks in run._tasks.values():
            for task in tasks:  # as their own checkpoints had them
                task.offset = ROWS // 2 if task.definition.stream.name == "verdicts" else ROWS
        run.finish()
    assert Client("pipeline.toml", state="new").describe("late")["seen"] == ROWS // 2
    assert judge(range(ROWS // 2, ROWS), "new")["seen"] == ROWS
