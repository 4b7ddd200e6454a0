from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import parse_pipeline
from tests.support.engine import batch_of, ingest

PIPELINE = parse_pipeline("""
name = "shop"
[streams.visits]
fields = { site = "integer", user = "integer" }
[[streams.visits.rollups]]
by = ["site"]
every = "1m"
max_groups = 10
distinct = ["user"]
""")


@pytest.mark.parametrize(("rows_at_once", "save_each"), [(1000, False), (7, True)])
def test_groups_past_the_limit_count_in_totals_and_other_queries_say_what_they_lack(
    tmp_path, rows_at_once, save_each
):
    random = np.random.default_rng(3)
    sites, minutes = random.integers(0, 25, 400), random.integers(0, 2, 400)
    batch = batch_of(pa.record_batch({"site": sites, "user": np.arange(400)}), minutes * 60 * SECOND)
    client = ingest(PIPELINE, tmp_path, {"visits": batch}, rows_at_once=rows_at_once, save_each=save_each)

    total = client.query("SELECT count(*), count(DISTINCT user) FROM visits")
    assert (list(total.rows[0]), total.warnings) == ([400, 400], [])

    by_site = client.query("SELECT site, count(*) FROM visits GROUP BY site")
    truth = Counter(sites.tolist())
    assert all(
        low <= truth[site] <= high
        for (site, _), (_, (low, high)) in zip(by_site.rows, by_site.bounds, strict=True)
    )
    shared = 400 - sum(rows for _, rows in by_site.rows)
    assert by_site.warnings[0].startswith(f"{shared} rows may be of any group")
    assert client.query("SELECT count(DISTINCT site) FROM visits").warnings == by_site.warnings[:1]
    if not save_each:  # the first to come keep their cells
        firsts = [list(dict.fromkeys(sites[minutes == minute].tolist()))[:10] for minute in (0, 1)]
        assert {site for site, _ in by_site.rows} == {*firsts[0], *firsts[1]}
