"""The examples in the manual run."""

import re
from pathlib import Path

import pytest

from tests.support.oracle import both
from tests.support.queries import shop

DOCS = Path(__file__).parents[3] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [pipeline], tables = examples("rollups.md", "toml"), shop(300, seed=0)
    tables["visits"]["seq"] = range(300)
    Path("shop.toml").write_text(pipeline)
    statements = [s for block in examples("sql.md", "sql") for s in re.sub("--.*", "", block).split(";")[:-1]]
    with both(pipeline, tables, tmp_path / "state") as oracle:
        assert all(oracle.ask(sql).rows for sql in statements)
    assert len(statements) > 15
    for code in examples("sql.md", "python") + examples("sketches.md", "python"):
        exec(code, {})
