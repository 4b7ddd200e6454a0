import json

import pyarrow as pa
import pytest
from confluent_kafka import Message

from sketchwood.workers.input.records import Decoder
from sketchwood.workers.web.predict import MOST_ROWS, MOST_ROWS_WITH_REASONS
from tests.support.web import MARKUP, FolderWorker, call, served, shop, visits

PREDICT = "/models/buyer/predict"
ROW = {"site": "it's", "spent": 10, "items": 2}


def test_one_row_gets_its_prediction_probabilities_and_the_version(url):
    answer = call(url, PREDICT, ROW).json
    assert list(answer) == ["prediction", "probabilities", "version", "warnings"]
    assert (answer["prediction"], answer["version"], answer["warnings"]) == ("yes", 40_000, [])
    assert answer["probabilities"]["yes"] > 0.9
    assert sum(answer["probabilities"].values()) == pytest.approx(1)


def test_many_unseen_rows_are_scored_in_order(url):
    rows = visits(MOST_ROWS, seed=1).to_pylist()
    predictions = call(url, PREDICT, rows).json["predictions"]
    right = [each["prediction"] == row["bought"] for each, row in zip(predictions, rows, strict=True)]
    assert sum(right) > 0.98 * len(rows)


def test_the_reason_is_a_path_that_holds_of_the_row(url):
    reason = call(url, f"{PREDICT}?reason=true", ROW | {"spent": 90}).json["reason"]
    (threshold, *_) = [float(step.split()[2]) for step in reason["path"] if step.startswith("spent >")]
    assert 30 < threshold < 90
    assert reason["leaf"]["majority"] == MARKUP


def test_values_are_read_as_those_of_kafka_records_are(url, client):
    values = [17, 17.0, "17", " 17 ", 17.5, "", None, "NaN", float("nan"), -999, True, "x", [1], 1e400, 2**70]
    rows = [{"site": "it's", "basket": {"total": 70}, "items": value} for value in values]
    rows += [{"site": value, "basket": {"total": value}, "items": 2} for value in values] + [7, {"basket": 7}]
    records = [
        Message(value=json.dumps(row).encode(), offset=at, timestamp=(1, 0)) for at, row in enumerate(rows)
    ]
    model = client.model("buyer")
    decoded = Decoder(model.stream).decode(records)
    predictions = call(url, PREDICT, rows).json["predictions"]
    assert [at for at, each in enumerate(predictions) if "error" in each] == [
        r.position for r in decoded.rejected
    ]
    assert [each for each in predictions if "error" not in each] == model.predict_columns(
        decoded.batch.columns
    )
    assert 5 < len(decoded.rejected) < len(rows) - 10


def test_a_nested_feature_may_go_by_its_own_name(url):
    nested = {"site": "it's", "basket": {"total": 10}, "items": 2}
    assert call(url, PREDICT, nested).json == call(url, PREDICT, ROW).json


def test_a_misspelt_feature_is_missing_and_the_answer_says_so(url):
    answer = call(url, PREDICT, {"site": "it's", "spnt": 10, "items": 2}).json
    assert answer["warnings"] == ['no value for "spent": it counts as missing.']


def test_a_clustering_gives_the_nearest_centre(url, client):
    centres = client.describe("kinds")["centers"]
    answer = call(url, "/models/kinds/predict", {"spent": centres[1][0], "items": 5})
    assert (answer.json["prediction"], answer.json["distance"] < 1) == (1, True)


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        (PREDICT, ROW | {"spent": "a lot"}, 400, 'field "spent": "a lot" is not a number'),
        (PREDICT, {"rows": [ROW]}, 400, "none of the model's features: site, spent, items"),
        (PREDICT, b"{", 400, "not valid JSON"),
        (PREDICT, b"\xff\xfe\xfd", 400, "not valid JSON"),
        (PREDICT, b"[" * 100_000, 400, "not valid JSON"),
        (PREDICT, b'{"site": "\\ud800"}', 400, "Unicode"),
        (PREDICT, b"3", 400, "JSON object"),
        (PREDICT, [ROW] * (MOST_ROWS + 1), 413, "at most 10,000"),
        (f"{PREDICT}?reason=1", [ROW] * (MOST_ROWS_WITH_REASONS + 1), 413, "1,000 with reasons"),
        (f"{PREDICT}?reason=why", ROW, 400, "true or false"),
        ("/models/kinds/predict?reason=true", ROW, 400, "gives no reasons"),
        ("/models/buyr/predict", ROW, 404, 'Did you mean "buyer"?'),
        ("/models/%1B[2J/predict", ROW, 404, "\\x1b[2J"),
    ],
    ids=range(13),
)
def test_a_wrong_request_is_refused_with_the_cause(url, path, body, status, words):
    reply = call(url, path, body)
    assert (reply.status, words in reply.json["error"]) == (status, True), reply.json


def test_no_rows_get_no_predictions(url):
    assert call(url, PREDICT, []).json["predictions"] == []


def test_the_answer_says_when_there_is_no_model_and_then_follows_each_version(tmp_path):
    with served(FolderWorker(shop(tmp_path, visits(0)))) as url:
        for _ in ("no rows", "no labels"):
            reply = call(url, PREDICT, ROW)
            assert (reply.status, "no model yet" in reply.json["error"]) == (503, True)
            shop(
                tmp_path, visits(50).drop_columns("bought").append_column("bought", pa.nulls(50, pa.string()))
            )
        for version in (1100, 2100):
            shop(tmp_path, visits(1000))
            assert call(url, PREDICT, ROW).json["version"] == version
