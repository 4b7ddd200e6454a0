"""Writes fixtures of today's formats: `python -m tests.stored.make VERSION`. Old ones are never remade."""

import contextlib
import json
import lzma
import sys
import tarfile
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np

from sketchwood import algorithms
from sketchwood.workers.agents.local.journal import LocalJournal
from sketchwood.workers.client import Client
from tests.stored import topics
from tests.stored.pipeline import FOLDER, PIPELINE, answers, write_inputs
from tests.support.broker import real_broker
from tests.support.commands import invoke


def library_objects():
    values = np.arange(1.0, 301.0)
    x, y = np.column_stack([values, values % 7]), values > 100
    made = {
        name: getattr(algorithms, name)()
        for name in ("CVFDT", "VFDT", "WindowedVFDT", "OnlineLinearClassifier")
    }
    for classifier in made.values():
        classifier.learn_many(x, y)
    made["TreeEnsemble"] = algorithms.TreeEnsemble([made["CVFDT"].snapshot()])
    made["ID3"] = algorithms.ID3()
    made["ID3"].fit([{"sky": "sun"}, {"sky": "rain"}], ["out", "in"])
    made["OnlineKMeans"] = algorithms.OnlineKMeans(k=3)
    made["OnlineKMeans"].learn_predict_many(x)
    made["OnlinePCA"] = algorithms.OnlinePCA(delta=100)
    made["OnlinePCA"].learn_transform_many(x)
    made["SkiRental"] = algorithms.SkiRental(price=500)
    made["SkiRental"].learn_many(values)
    for name in ("UniversalPortfolio", "OnlineNewtonStep"):
        made[name] = getattr(algorithms, name)()
        made[name].learn_many([[1, 2], [1, 0.5]] * 5)
    for name in ("Theta", "Hll", "Kll", "FrequentItems", "CountMin", "Tuple", "Sequence"):
        made[f"{name}Sketch"] = getattr(algorithms, f"{name}Sketch")().update_many(values.astype(int))
    made["SampleSketch"] = algorithms.SampleSketch(size=5).update_many([[n] for n in range(50)], 0)
    return made


def make_folder(version):
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        work = Path()
        (work / "pipeline.toml").write_text(PIPELINE)
        records = {"merge": [], "join": []}
        with (
            mock.patch.object(
                LocalJournal,
                "send_to_aggregator",
                _keeping(LocalJournal.send_to_aggregator, records["merge"]),
            ),
            mock.patch.object(LocalJournal, "forward", _keeping(LocalJournal.forward, records["join"])),
        ):
            invoke("run", "pipeline.toml", *write_inputs(work, 0), "--state", "state")
        (work / "answers.json").write_text(
            json.dumps(answers(Client("pipeline.toml", state="state")), indent=1)
        )
        (work / "records.msgpack").write_bytes(msgspec.msgpack.encode(records))
        objects = {name: made.to_bytes() for name, made in library_objects().items()}
        (work / "objects.msgpack").write_bytes(msgspec.msgpack.encode(objects))
        with tarfile.open(FOLDER / f"format-{version}.tar.xz", "w:xz") as archive:
            for path in sorted(work.rglob("*")):
                if path.is_file() and not path.name.startswith(("LOG", "LOCK")) and path.suffix != ".jsonl":
                    archive.add(path)


def make_topics(version, env=None):
    with tempfile.TemporaryDirectory() as folder, real_broker() as broker:
        recorded = topics.record(broker, f"t{uuid.uuid4().hex[:10]}", Path(folder), env)
    (FOLDER / f"format-{version}.topics.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(recorded)))


def _keeping(method, kept):
    def keep(run, *arguments):
        kept.append(arguments[-1])
        method(run, *arguments)

    return keep


if __name__ == "__main__":
    make_folder(int(sys.argv[1]))
    make_topics(int(sys.argv[1]))
