"""A query reads no file, reaches no network, changes no setting, and keeps within its limits."""

from threading import Event

import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.database import open_database

ENDLESS = "SELECT sum(hash(i + j)) FROM range(1000000) a(i), range(1000000) b(j)"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM read_text('{file}')",
        "SELECT * FROM '{file}'",
        "SELECT * FROM (SELECT 1), LATERAL read_csv('{file}')",
        "SELECT * FROM query('SELECT 1')",
        "SELECT * FROM duckdb_settings",
        "PIVOT '{file}' ON a",
        "SELECT current_setting('home_directory')",
        "COPY (SELECT 1) TO '{file}'",
        "ATTACH '{file}'",
        "INSTALL httpfs",
        "SET threads = 4",
        "PRAGMA version",
        "SELECT 1 INTO t",
        "SELECT sleep_ms(1)",
    ],
)
def test_only_a_select_of_streams_runs(small, tmp_path, sql):
    (file := tmp_path / "own.csv").write_text("a\n1\n")
    with pytest.raises(SketchwoodError, match=r"not supported|no stream|not valid"):
        small.ask(sql.format(file=file))
    assert file.read_text() == "a\n1\n"


@pytest.mark.parametrize(
    "sql",
    ["FROM read_csv('{file}')", "FROM read_csv('http://127.0.0.1:1/a.csv')", "SET memory_limit = '9GB'"],
)
def test_duckdb_itself_refuses_what_might_get_past_the_parser(tmp_path, sql):
    (file := tmp_path / "own.csv").write_text("a\n1\n")
    with pytest.raises(SketchwoodError, match=r"disabled|locked|extension"), open_database(None) as database:
        database.run(sql.format(file=file))


def test_duckdb_is_interrupted_at_the_time_limit_and_then_works_again(small, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.2)
    with pytest.raises(SketchwoodError, match="ran past the limit"):
        small.ask(ENDLESS)
    monkeypatch.undo()
    assert small.ask("SELECT 1").rows == [[1]]


def test_a_query_can_be_stopped(small):
    class SetOnceItRuns(Event):
        checks = 0

        def is_set(self):
            self.checks += 1
            return self.checks > 6

    with pytest.raises(SketchwoodError, match="was stopped"):
        small.ask(ENDLESS, stop=SetOnceItRuns())


@pytest.mark.parametrize(
    "sql", ["FROM range(1000000000000)", "SELECT string_agg(repeat('x', 1000)) FROM range(5000000)"]
)
def test_tables_and_duckdbs_own_memory_are_limited(small, sql):
    with pytest.raises(SketchwoodError, match="more memory than its limit"):
        small.ask(sql)
