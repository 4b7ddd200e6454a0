"""`run` merges files by event time where their rows meet: by late labels, `learners` or `unique`."""

import json
from pathlib import Path

import numpy as np
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.agents.local import file_rows
from sketchwood.workers.client import Client
from sketchwood.workers.input.files import input_file
from sketchwood.workers.input.shaping import seen
from tests.support.commands import invoke

LABELLED = """
name = "p"
[streams.rows]
time = "ts"
fields = { id = "integer", x = "number" }
[[streams.rows.rollups]]
[streams.labels]
time = "ts"
fields = { id = "integer", up = "boolean" }
[models.m]
stream = "rows"
kind = "linear"
features = ["x"]
label = "up"
id = "id"
output = "scored"
labels = { stream = "labels", wait = "1m" }
"""
ONCE = """
name = "p"
[streams.rows]
time = "ts"
fields = { id = "integer", x = "number" }
unique = { field = "id", within = "10s" }
[[streams.rows.rollups]]
"""
START = 1_700_000_000
IDS = np.arange(1500)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(input_file, "_BLOCK", 2000)


def write(name, ids, delay=0, strays=()):
    lines = [f"{START + n + delay + 10**9 * (n in strays)},{n},{n % 7},{n % 7 > 3}\n" for n in ids]
    Path(name).write_text("".join(["ts,id,x,up\n", *lines]))
    return name


def run(state, *files, **options):
    said = invoke("run", "p.toml", *files, "--state", state, **options).stderr
    return said, Client("p.toml", state=state)


def scored(state):
    records = map(json.loads, Path(state, "scored.jsonl").read_text().splitlines())
    return [(record["id"], record["probabilities"]) for record in records]


def test_a_backtest_is_the_same_however_its_rows_are_split_into_files_and_named():
    Path("p.toml").write_text(LABELLED)
    _, whole = run("whole", f"rows={write('rows.csv', IDS)}", f"labels={write('labels.csv', IDS, 20)}")
    hosts = [write(f"host{n}.csv", IDS[n:1000:3]) for n in range(3)]
    files = [f"rows={name}" for name in (write("a-later-day.csv", IDS[1000:]), *hosts)]
    files += [f"labels={write(f'{9 - n}.csv', part, 20)}" for n, part in enumerate(np.split(IDS, 3))]
    for state, named in (("split", files), ("reversed", files[::-1])):
        _, client = run(state, *named)
        assert client.describe("m")["seen"] == whole.describe("m")["seen"] == len(IDS)
        assert scored(state) == scored("whole")
    assert run("split", *files)[0].count("already counted") == len(files)


def test_repeats_are_found_across_files_that_overlap_in_spite_of_stray_times(monkeypatch):
    monkeypatch.setattr(seen, "BLOCK", 16)
    Path("p.toml").write_text(ONCE)
    strays = set(IDS[::5].tolist())
    _, client = run("state", write("b.csv", IDS[300:], 1, strays), write("a.csv", IDS[:1200], 0, strays))
    assert client.query("SELECT count(*) FROM rows").rows[0][0] == len(IDS)


def test_a_merge_that_fails_midway_loses_nothing_and_too_many_open_files_are_mentioned(monkeypatch):
    monkeypatch.setattr(file_rows, "MOST_OPEN", 2)
    Path("p.toml").write_text(ONCE)
    files = [write(f"{n}.csv", IDS[n::3]) for n in range(3)]
    take, calls = file_rows.FileInTime.take, iter(range(1000))

    def take_until_it_fails(file, until):
        if next(calls) == 8:
            raise SketchwoodError("the disk is gone")
        return take(file, until)

    with monkeypatch.context() as patch, pytest.raises(SketchwoodError, match="is gone"):  # noqa: PT012
        patch.setattr(file_rows.FileInTime, "take", take_until_it_fails)
        patch.setattr("sketchwood.workers.state.pacer.Pacer.is_due", lambda *_, **__: True)
        run("state", *files)
    said, client = run("state", *files)
    assert "going on after" in said
    assert "more than 2 files overlap" in said
    answer = client.query("SELECT count(*) FROM rows")
    assert (answer.rows[0][0], answer.warnings) == (len(IDS), [])
