import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from tests.support.engine import batch_of, ingest
from tests.support.online_kinds import mixed_rows, pipeline_for
from tests.support.web import FolderWorker, call, served
from tests.workers.web.test_page import browser, opened  # noqa: F401 - a fixture


@pytest.fixture(scope="module")  # so before the browser, beside whose event loop the engine cannot run
def regressor(tmp_path_factory):
    rows = mixed_rows(2000)
    rows = rows.append_column("gap", pa.array(np.array(rows["a"]) - rows["b"]))
    pipeline = pipeline_for(rows, 'kind = "cvfdt"\nfeatures = ["a", "b", "who"]\ntarget = "gap"')
    return ingest(pipeline, tmp_path_factory.mktemp("gap"), {"rows": batch_of(rows, range(len(rows)))})


def test_a_regressors_card_has_its_errors_beside_the_baselines(browser, regressor):  # noqa: F811
    with served(FolderWorker(regressor)) as url, opened(browser, url) as page:
        expect(page.locator(".model .title")).to_contain_text("predicts gap from a, b, who")
        expect(page.locator(".model td:first-child")).to_have_text(
            ["the model", "the mean", "the last value"]
        )
        expect(page.locator(".model .tiles")).to_contain_text("Within the 90% interval")
        expect(page.locator(".model polyline")).to_have_count(3)
        assert not {"undefined", "NaN"} & set(page.locator("#models").inner_text().split())


def test_a_prediction_over_http_has_its_interval(regressor):
    with served(FolderWorker(regressor)) as url:
        said = call(url, "/models/m/predict", {"a": 1.05, "b": 1.0}).json
    assert said["low"] < said["prediction"] < said["high"]
    assert said["prediction"] == pytest.approx(0.05, abs=0.005)
