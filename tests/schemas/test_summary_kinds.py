import subprocess
import sys
from pathlib import Path

import pytest

from sketchwood.schemas.pipeline import parse_pipeline

ROOT = Path(__file__).parents[2]
HEAD = """
name = "p"
[streams.t]
fields = { a = "text", b = "text", x = "number", n = "integer" }
[[streams.t.rollups]]
"""
RELEASED_IDS = {
    "": "68277fa54df4b02d",
    'totals = ["x"]': "7a4e54f6c8dea8fe",
    'distinct = ["a"]': "7c6121cf114b5167",
    'hll = ["b"]': "ae8bfec5dbebf935",
    'quantiles = ["x"]': "d18bbdd59827a54a",
    'frequent = ["a"]': "5c6b1fd64ef74122",
    'weighted = { a = ["x"] }': "d53919aaf59d27eb",
    'turnstile = { b = ["n"] }': "defe4bd1be1b737f",
    'per = { a = ["n", "x"] }': "327a8aae46941d49",
    'sample = ["b"]': "4cc289272c5065f2",
    'sequence = ["n"]': "48167b3ebd1678a0",
    'by = ["b"]\nevery = "1m"\nkeep = "1d"\nmax_groups = 9': "697c78b103570ccf",
    'distinct_error = "1%"\nquantile_error = "1%"\nfrequent_error = "1%"': "4622b4ce0e74feaf",
    "sample_size = 5\nsequence_capacity = 7": "030be264070e7b8e",
}


@pytest.mark.parametrize(
    ("rollup", "released"), [*RELEASED_IDS.items(), ("\n".join(RELEASED_IDS), "aff12d8feabce898")]
)
def test_a_rollup_has_the_id_under_which_the_first_release_stored_it(rollup, released):
    assert parse_pipeline(HEAD + rollup).definitions[0].id.hex() == released


def test_reading_a_pipeline_loads_no_numpy():
    code = "import sys; from sketchwood.schemas.pipeline import parse_pipeline as parse; parse(sys.argv[1])"
    text = HEAD + "\n".join(RELEASED_IDS)
    subprocess.run([sys.executable, "-c", f"{code}; assert 'numpy' not in sys.modules", text], check=True)


def test_hll_is_named_only_by_its_own_file_and_the_table():
    paths = (path for folder in ("schemas", "workers") for path in (ROOT / folder).rglob("*.py"))
    naming = {path.relative_to(ROOT).as_posix() for path in paths if "hll" in path.read_text().lower()}
    assert naming == {"schemas/summary_kinds.py", "workers/rollups/summaries/hll.py"}
