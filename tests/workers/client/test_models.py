import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.client import Client
from sketchwood.workers.client.models import NoModelError
from tests.support.web import SHOP, FolderWorker, served, shop, visits


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return shop(tmp_path_factory.mktemp("shop"), visits(10_000))


def test_dicts_and_every_kind_of_frame_get_the_same_predictions(client):
    model, table = client.model("buyer"), pa.table(visits(200, seed=1))
    expected = [model.predict_one(row) for row in table.to_pylist()]
    nested = table.drop_columns("spent").append_column(
        "basket", table.select(["spent"]).rename_columns(["total"]).to_struct_array()
    )
    categories = table.to_pandas().astype({"site": "category"})
    for rows in (
        iter(table.to_pylist()),
        table,
        table.to_batches()[0],
        categories,
        pl.from_arrow(table),
        nested,
    ):
        predictions = model.predict_many(rows)
        assert [each["prediction"] for each in predictions] == [each["prediction"] for each in expected]
        assert predictions[-1]["probabilities"] == pytest.approx(expected[-1]["probabilities"])


def test_a_frame_whose_column_mixes_types_is_read_value_by_value(client):
    model = client.model("buyer")
    rows = [{"site": "it's", "spent": spent, "items": 2} for spent in (70, "a lot", "12.5", None)]
    predictions = model.predict_many(pd.DataFrame(rows))
    assert predictions == model.predict_many(rows)
    assert ["error" in each for each in predictions] == [False, True, False, False]


def test_numpys_scalars_are_numbers(client):
    model = client.model("buyer")
    row = {"site": np.str_("it's"), "spent": np.float32(70), "items": np.int64(2)}
    assert model.predict_one(row) == model.predict_one({"site": "it's", "spent": 70, "items": 2})


def test_a_bad_row_raises_alone_and_is_marked_among_many(client):
    model = client.model("buyer")
    with pytest.raises(SketchwoodError, match="is not an integer"):
        model.predict_one({"items": 1.5})
    assert ["error" in each for each in model.predict_many([{"items": 1}, {"items": 1.5}, {"items": 2}])] == [
        0,
        1,
        0,
    ]
    with pytest.raises(SketchwoodError, match='no column "site"'):
        model.predict_many(pa.table({"spent": [1.0]}))


def test_a_model_keeps_its_version_until_it_is_refreshed(tmp_path):
    model = shop(tmp_path, visits(0)).model("buyer")
    shop(tmp_path, visits(500))
    with pytest.raises(NoModelError):
        model.predict_one({"items": 1})
    assert (model.version, model.refresh(), model.version, model.refresh()) == (0, True, 500, False)
    assert "probabilities" in model.predict_one({"items": 1})


def test_a_model_from_a_worker_outlives_it_and_must_match_the_callers_pipeline(client):
    with served(FolderWorker(client)) as url:
        model = Client(client.pipeline, url=url).model("buyer")
        with pytest.raises(SketchwoodError, match="defined otherwise"):
            Client(parse_pipeline(SHOP.replace('["site", "spent", "items"]', '["site"]')), url=url).model(
                "buyer"
            )
    with pytest.raises(SketchwoodError, match="cannot reach"):
        model.refresh()
    assert model.predict_one({"spent": 5}) == client.model("buyer").predict_one({"spent": 5})
