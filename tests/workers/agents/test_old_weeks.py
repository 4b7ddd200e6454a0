"""Weeks that were stored from Thursdays stay whole and true beside new ones, which begin on Monday."""

import tarfile
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from tests.stored.old_weeks import STREAMS, rows_of, write_turn
from tests.stored.pipeline import FOLDER
from tests.support.commands import invoke

TOTALS = "SELECT count(*), sum(n) FROM {}"
BY_WEEK = "SELECT count(*), sum(n) FROM {} GROUP BY date_trunc('week', ts) ORDER BY 2"
THURSDAYS = "WHERE ts >= '2024-02-08' AND ts < '2024-02-22'"


class Folder:
    def __init__(self):
        self.rows = rows_of(0)

    def run(self, turn):
        invoke("run", "pipeline.toml", *write_turn(Path(), turn), "--state", "state")
        self.rows += rows_of(turn) if turn else []

    def ask(self, sql):
        return Client("pipeline.toml", state="state").query(sql)

    def truth(self, sql):
        with duckdb.connect() as database:
            database.execute("SET TimeZone = 'UTC'")
            for stream in STREAMS:
                database.register(stream, pa.Table.from_pylist(self.rows))
            return list(map(list, database.execute(sql).fetchall()))

    def assert_exact(self, sql, meaning=None):
        answer = self.ask(sql)
        assert list(map(list, answer.rows)) == self.truth(meaning or sql)
        assert not any(map(any, answer.bounds))

    def assert_bounded(self, sql, meaning=None):
        answer, (truth,) = self.ask(sql), self.truth(meaning or sql)
        for value, bounds, true in zip(answer.rows[0], answer.bounds[0], truth, strict=True):
            low, high = bounds or (value, value)
            assert low is None or low <= true, sql
            assert high is None or true <= high, sql


@pytest.fixture(params=[1, 2])
def folder(request, tmp_path, monkeypatch):
    with tarfile.open(FOLDER / "weeks" / f"format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return Folder()


def test_old_weeks_answer_as_they_did(folder):
    for _ in ("as it was stored", "once it has been run again"):
        folder.assert_exact(TOTALS.format("ever"))
        folder.assert_exact(TOTALS.format(f"ever {THURSDAYS}"))
        folder.assert_exact(TOTALS.format("kept"), TOTALS.format("kept WHERE ts >= '2024-01-25'"))
        folder.assert_exact(BY_WEEK.format("daily_too"))
        with pytest.raises(SketchwoodError, match="every"):
            folder.ask(BY_WEEK.format("ever"))
        folder.run(0)


def test_new_rows_go_in_weeks_from_monday_and_no_old_row_is_lost(folder):
    folder.run(1)
    folder.run(2)
    folder.assert_exact("SELECT site, count(*), sum(n) FROM ever GROUP BY 1 ORDER BY 1")
    folder.assert_exact(TOTALS.format("ever WHERE ts >= '2024-03-04' AND ts < '2024-04-01'"))
    folder.assert_exact(BY_WEEK.format("daily_too"))
    folder.assert_exact(BY_WEEK.format("ever WHERE ts >= '2024-03-04'"))
    folder.assert_exact(BY_WEEK.format("kept"), BY_WEEK.format("kept WHERE ts >= '2024-04-15'"))
    for day in range(1, 30):
        folder.assert_bounded(
            TOTALS.format(f"ever WHERE ts >= '2024-02-{day:02}' AND ts < '2024-03-{day:02}'")
        )


def test_a_horizon_inside_an_old_week_loses_none_of_its_later_rows(folder):
    folder.run(1)
    folder.assert_exact(TOTALS.format("kept WHERE ts >= '2024-03-04'"))
    folder.assert_bounded(TOTALS.format("kept"), TOTALS.format("kept WHERE ts >= '2024-02-05'"))
    for day in range(1, 13):
        folder.assert_bounded(TOTALS.format(f"kept WHERE ts >= '2024-02-{day:02}'"))
