"""The SQL in the manual runs."""

import re
from pathlib import Path

from tests.support.oracle import both
from tests.support.queries import shop

DOCS = Path(__file__).parents[3] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_sql_examples_have_answers(tmp_path):
    [pipeline], tables = examples("rollups.md", "toml"), shop(300, seed=0)
    tables["visits"]["seq"] = range(300)
    statements = [s for block in examples("sql.md", "sql") for s in re.sub("--.*", "", block).split(";")[:-1]]
    with both(pipeline, tables, tmp_path / "state") as oracle:
        assert all(oracle.ask(sql).rows for sql in statements)
    assert len(statements) > 15
