import json

import pytest

from sketchwood.schemas.errors import SketchwoodError
from tests.support.commands import invoke

PIPELINE = """
name = "shop"
[streams.visits]
time = "ts"
fields = { user = "text", spent = "number" }
[[streams.visits.rollups]]
every = "1h"
keep = "7d"
distinct = ["user"]
"""


@pytest.fixture
def check(tmp_path):
    def check(events, *options, pipeline=PIPELINE, exit_code=0):
        (tmp_path / "p.toml").write_text(pipeline)
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, events)))
        return invoke(
            "check", tmp_path / "p.toml", tmp_path / "a.jsonl", *options, exit_code=exit_code
        ).stdout

    return check


def visits(hours):
    return [{"ts": 1_699_999_200 + 36 * n, "user": n, "spent": 1} for n in range(100 * hours)]


def test_a_short_sample_foretells_the_state_of_a_whole_day(check):
    short, day = (json.loads(check(visits(hours), "--json"))["streams"][0]["state"][0] for hours in (3, 24))
    assert (short["cells"], day["cells"]) == (3, 24)
    assert day["sample_bytes"] > 2400 * 8, "each user's hash is stored"
    assert short["bytes_a_day"] == pytest.approx(day["sample_bytes"], rel=0.05)
    assert short["kept_bytes"] == pytest.approx(7 * day["sample_bytes"], rel=0.05)


def test_bad_rows_and_a_field_in_no_record_fail_the_check(check):
    said = check([{"ts": 1_700_000_000, "usr": "a", "spent": spent} for spent in (1, "x")], exit_code=1)
    assert 'line 2: field "spent": "x" is not a number' in said
    assert 'no record has a value for "user"' in said


def test_a_models_own_parameters_are_checked(check):
    model = '[models.m]\nstream = "visits"\nkind = "cvfdt"\nfeatures = ["spent"]\nlabel = "user"\nwindoe = 5'
    with pytest.raises(SketchwoodError, match="windoe"):
        check(visits(1), pipeline=PIPELINE + model)


def test_ids_that_a_number_would_merge_fail_the_check(check):
    events = [{"ts": 1_700_000_000, "user": 2**60 + n, "spent": 2**60} for n in range(3)]
    said = check(events, pipeline=PIPELINE.replace('"text"', '"number"'), exit_code=1)
    assert '"user" has values from 2^53 on' in said
    assert '"spent" has' not in said, "a measure may be rounded"


def test_buckets_by_the_time_of_reading_are_pointed_out(check):
    assert "names no `time`" in check(visits(1), pipeline=PIPELINE.replace('time = "ts"', ""))
    assert "note:" not in check(visits(1))
