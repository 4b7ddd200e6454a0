"""Models in files: saving, predicting, starting from one, and serving one."""

import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from sketchwood.workers.client.models import load_model
from sketchwood.workers.models.saved import SavedModel
from tests.support.commands import invoke
from tests.support.online_kinds import columns_of, global_model, kind_for
from tests.support.payments import FEATURES, log_loss, payments
from tests.support.web import FolderWorker, call, served

PIPELINE = """
name = "bank"
[streams.payments]
time = "ts"
fields = {{ id = "integer", amount = "number", distance = "number", hour = "number", terminal = "text", \
fraud = "boolean" }}
[models.groups]
stream = "payments"
kind = "kmeans"
features = ["amount", "distance"]
k = 3
[models.fraud]
stream = "payments"
kind = "{kind}"
features = {features}
label = "fraud"
output = "scored"
id = "id"
{more}
"""
STREAM = payments(30_000, days=9)
TABLE = pa.table(STREAM.columns).append_column("ts", pa.array(STREAM.times, pa.timestamp("us")))
OLD, NEW = TABLE[:24_000], TABLE[24_000:]
ROWS = NEW.select(FEATURES)[:50].to_pylist()


def write_pipeline(path, more="", kind="cvfdt", features=FEATURES):
    path.parent.mkdir(exist_ok=True)
    path.write_text(PIPELINE.format(kind=kind, features=json.dumps(features), more=more))
    return path


def run(pipeline, table, partitions=1):
    """Returns a client, and the chance of fraud that the output gave each row."""
    data, state = pipeline.with_suffix(".parquet"), pipeline.with_suffix(".state")
    pq.write_table(table, data)
    invoke("run", pipeline, data, "--state", state, "--partitions", partitions)
    lines = map(json.loads, (state / "scored.jsonl").read_text().splitlines())
    return Client(pipeline, state=state), sorted(lines, key=lambda line: line["id"])


def chances(predictions):
    return np.array([(each["probabilities"] or {}).get("true", 0) for each in predictions])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    for kind in ("cvfdt", "linear"):
        pipeline = write_pipeline(folder / f"{kind}.toml", kind=kind)
        run(pipeline, OLD, partitions=2)
        for name, file in (("fraud", kind), ("groups", "groups")):
            invoke("model", pipeline, name, "--state", folder / f"{kind}.state", "--save", folder / file)
    return folder


@pytest.mark.parametrize(("name", "file"), [("fraud", "cvfdt"), ("groups", "groups")])
def test_a_file_and_a_pickle_predict_as_the_global_model_did(trained, tmp_path, name, file):
    live = Client(trained / "cvfdt.toml", state=trained / "cvfdt.state").model(name)
    expected = live.predict_many(ROWS)
    for model in (
        load_model(trained / file),
        *pickle.loads(pickle.dumps([live, load_model(trained / file)])),
    ):
        assert (model.predict_many(ROWS), model.version, model.refresh()) == (expected, 24_000, False)
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "rows.parquet")
    for named in ([], [trained / "cvfdt.toml", name]):
        result = invoke("predict", *named, tmp_path / "rows.parquet", "--model", trained / file, "--json")
        assert list(map(json.loads, result.stdout.splitlines())) == expected


@pytest.mark.parametrize(("kind", "file"), [("cvfdt", "cvfdt"), ("linear", "linear"), ("linear", "cvfdt")])
def test_every_learner_starts_from_the_file_which_is_then_needed_no_more(trained, tmp_path, kind, file):
    (tmp_path / "start").write_bytes((trained / file).read_bytes())
    pipeline = write_pipeline(tmp_path / "live" / "p.toml", 'start_from = "../start"', kind)
    _, first = run(pipeline, NEW[:4], partitions=4)
    assert chances(first) == pytest.approx(chances(load_model(trained / file).predict_many(ROWS[:4])))
    (tmp_path / "start").unlink()
    client, scored = run(pipeline, NEW[4:], partitions=4)
    _, afresh = run(write_pipeline(tmp_path / "afresh.toml", kind=kind), NEW, partitions=4)
    actual, saved = STREAM.frauds[24_000:], chances(load_model(trained / file).predict_many(NEW))
    for said in (chances(scored), chances(client.model("fraud").predict_many(NEW))):
        assert log_loss(actual, said) < 1.05 * log_loss(actual, saved)
        assert log_loss(actual[1000:], said[1000:]) < log_loss(actual[1000:], chances(afresh)[1000:])
    assert client.describe("fraud")["seen"] == client.describe("fraud")["scored"] == len(NEW)


def test_a_model_lets_go_of_the_file_once_it_does_better_alone(trained, tmp_path):
    pipeline = write_pipeline(tmp_path / "p.toml", f'start_from = "{trained / "cvfdt"}"')
    changed = NEW.set_column(5, "fraud", pa.array(np.array(NEW["hour"]) < 12))
    client, _ = run(pipeline, changed)
    assert client.describe("fraud")["start_from"]["share"] == 0
    assert client.describe("fraud")["recent_accuracy"] > 0.95
    assert b"model file" not in client.backend.stored_model("fraud").data


def test_before_its_first_row_a_model_serves_the_file_that_it_starts_from(trained, tmp_path):
    pipeline = write_pipeline(tmp_path / "p.toml", f'start_from = "{trained / "linear"}"')
    with served(FolderWorker(Client(pipeline, state=trained / "cvfdt.state"))) as url:
        found = call(url, "/models/fraud/predict", ROWS).json
    assert (found["predictions"], found["version"]) == (load_model(trained / "linear").predict_many(ROWS), 0)


def test_a_pinned_file_is_served_everywhere_while_the_same_state_learns_on(trained, tmp_path):
    pipeline, pinned = write_pipeline(tmp_path / "p.toml"), load_model(trained / "linear")
    run(pipeline, NEW[3000:])
    write_pipeline(pipeline, f'serve = "{trained / "linear"}"')
    client, scored = run(pipeline, NEW[:3000])
    assert (client.describe("fraud")["seen"], scored[0]["served_version"]) == (len(NEW), 24_000)
    assert chances(scored[:50]).tolist() == chances(expected := pinned.predict_many(ROWS)).tolist()
    with served(FolderWorker(client)) as url:
        found = call(url, "/models/fraud/predict", ROWS).json
        assert (found["predictions"], found["version"]) == (expected, 24_000)
        for model in (client.model("fraud"), Client(url=url).model("fraud")):
            assert pickle.loads(pickle.dumps(model)).predict_many(ROWS) == expected
        result = invoke("model", pipeline, "fraud", "--url", url, "--save", tmp_path / "next")
    assert "linear is served" in result.stdout
    assert load_model(tmp_path / "next").version == len(NEW)


@pytest.mark.parametrize("key", ["start_from", "serve"])
@pytest.mark.parametrize(
    ("file", "features", "message"),
    [
        ("absent", FEATURES, "absent: No such file"),
        ("cvfdt.toml", FEATURES, "not a file that `sketchwood model --save` wrote"),
        ("groups", FEATURES, 'is a kmeans model, and this is a classifier of "fraud"'),
        ("cvfdt", FEATURES[:2], "needs features that this model lacks: hour, terminal"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_by_check(trained, tmp_path, key, file, features, message):
    pipeline = write_pipeline(tmp_path / "p.toml", f'{key} = "{trained / file}"', features=features)
    with pytest.raises(SketchwoodError, match=f"models.fraud.{key}: .*{message}"):
        invoke("check", pipeline)


def test_a_feature_of_another_type_and_a_damaged_file_are_refused(trained, tmp_path):
    pipeline = write_pipeline(tmp_path / "p.toml", 'serve = "copy"')
    pipeline.write_text(pipeline.read_text().replace('hour = "number"', 'hour = "text"'))
    data = (trained / "cvfdt").read_bytes()
    for content, message in (
        (data, 'trained with "hour" as number, and here it is text'),
        (data[:-100], "damaged"),
        (data[:-100] + bytes([data[-100] ^ 1]) + data[-99:], "damaged"),
    ):
        Path(tmp_path, "copy").write_bytes(content)
        with pytest.raises(SketchwoodError, match=message):
            invoke("check", pipeline)


def test_a_model_with_no_rows_is_not_saved_over_a_file(trained, tmp_path):
    pipeline = write_pipeline(tmp_path / "p.toml", kind="vfdt")
    (tmp_path / "kept").write_text("as it was")
    with pytest.raises(SketchwoodError, match="no model yet"):
        invoke("model", pipeline, "fraud", "--state", trained / "cvfdt.state", "--save", tmp_path / "kept")
    assert (tmp_path / "kept").read_text() == "as it was"


def test_models_that_have_had_the_same_rows_are_compared_on_all_of_them(tmp_path):
    rival = f'[models.rival]\nstream = "payments"\nkind = "linear"\nfeatures = {FEATURES}\nlabel = "fraud"'
    client, _ = run(pipeline := write_pipeline(tmp_path / "p.toml", rival), NEW)
    command = "model", pipeline, "fraud", "--state", tmp_path / "p.state", "--compare"
    found = json.loads(invoke(*command, "rival", "--json").stdout)["comparison"]
    assert found["scores"]["pr_auc"] == [client.describe(name)["pr_auc"] for name in ("fraud", "rival")]
    assert "on the same 5,999 rows" in invoke(*command, "rival").stdout
    with pytest.raises(SketchwoodError, match="they differ in `label`"):
        invoke(*command, "groups")


@pytest.mark.parametrize("settings", ['kind = "kmeans"\nk = 3', 'kind = "pca"\nk = 2'])
def test_a_model_with_no_label_merges_its_file_once_however_many_learners_start_from_it(tmp_path, settings):
    random = np.random.default_rng(0)
    centres = np.array([[30.0, 0, 0], [0, 20, 0], [0, 0, 10]])
    rows = random.normal(size=(6000, 3)) + np.repeat(centres, [3000, 1000, 2000], axis=0)
    random.shuffle(rows[:4000])
    columns, settings = columns_of(rows), f'features = ["x0", "x1", "x2"]\n{settings}'
    first = kind_for(columns, settings)
    SavedModel.of(first.definition, 4000, global_model(first, columns[:4000], 0)).write(tmp_path / "first")
    kind = kind_for(columns, f'{settings}\nstart_from = "{tmp_path / "first"}"')
    assert kind.restore(kind.start().to_bytes()).snapshot() == kind.start().snapshot()
    found = kind.describe(global_model(kind, columns[4000:], np.arange(2000) % 4))
    assert found["seen"] == 2000
    if "centers" in found:
        assert found["sizes"] == [3000, 2000, 1000]
        assert np.array(found["centers"]) == pytest.approx(centres[[0, 2, 1]], abs=0.2)
    else:
        shares = np.linalg.eigvalsh(rows.T @ rows)[:0:-1] / np.sum(rows**2)
        assert found["explained"] == pytest.approx(shares, abs=0.002)
        assert all(
            low <= true <= high for true, (low, high) in zip(shares, found["explained_bounds"], strict=True)
        )
    with pytest.raises(SketchwoodError, match="another space"):
        kind_for(columns, f'{settings}\nscale = {{ x0 = 2 }}\nstart_from = "{tmp_path / "first"}"').start()
