import numpy as np
import pyarrow as pa

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import parse_pipeline
from tests.support.engine import batch_of, ingest
from tests.support.web import FolderWorker, samples_at, served

PIPELINE = parse_pipeline("""
name = "shop"
[streams.visits]
time = "ts"
fields = { n = "integer" }
[[streams.visits.rollups]]
every = "1d"
keep = "7d"
""")


def test_too_late_rows_include_those_behind_another_partitions_horizon(tmp_path):
    days = 15_000 + np.column_stack([np.repeat(np.arange(20), 60), np.zeros(1200, int)]).ravel()
    batch = batch_of(pa.record_batch({"n": days}), days * 86_400 * SECOND)
    with served(FolderWorker(ingest(PIPELINE, tmp_path, {"visits": batch}, partitions=2))) as url:
        samples = [s for s in samples_at(url) if s.name == "sketchwood_too_late_rows_total"]
    assert {sample.labels["partition"]: sample.value for sample in samples} == {"0": 0, "1": 1200}


def test_a_classifiers_recent_log_loss_is_beside_a_constants(url):
    found = {s.name: s.value for s in samples_at(url) if s.labels.get("model") == "buyer"}
    assert (
        found["sketchwood_model_recent_log_loss"] < 0.1 < found["sketchwood_model_recent_constant_log_loss"]
    )
    assert 0.99 < found["sketchwood_model_recent_pr_auc_ratio"] <= 1
