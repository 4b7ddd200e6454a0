"""Rollups in a time zone, through ingest and the aggregator."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.duration import DAY, SECOND, Period
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.rollups import levels
from tests.support.calm import STREAM, CalmRun


def at(text):
    return int(datetime.fromisoformat(text).timestamp()) * SECOND


def dates(times, zone):
    return [datetime.fromtimestamp(time // SECOND, ZoneInfo(zone)).date() for time in times]


@pytest.mark.parametrize(
    ("own", "zone", "first"),
    [
        ("America/New_York", "America/New_York", "2024-11-01T00:00Z"),
        ("America/Sao_Paulo", "America/Sao_Paulo", "2018-11-02T00:00Z"),
        ("Australia/Lord_Howe", "Australia/Lord_Howe", "2024-04-04T00:00Z"),
        ("Asia/Kolkata", "America/New_York", "2024-03-08T00:00Z"),
    ],
)
def test_coarser_cells_keep_to_local_days_across_a_clock_change(monkeypatch, own, zone, first):
    monkeypatch.setattr(levels, "_WORTH_COPYING", 0)
    monkeypatch.setattr(levels, "_SMALL_ENOUGH", 1.5)
    run, random = CalmRun(f'every = "1m"\ntime_zone = "{own}"', at(first)), np.random.default_rng(0)
    sent = []
    for _ in range(12):
        run.now += DAY // 2
        sent += (times := run.now - random.integers(0, DAY, 400)).tolist()
        run.send(times)
    counted, cells = Counter(), 0
    for page in run.view.pages(run.definition, within=[Grid(Period(DAY), zone)], positions=()):
        counted.update(dates(np.repeat(page.starts, page.rows).tolist(), zone))
        cells += len(page)
    assert counted == Counter(dates(sent, zone))
    assert cells < len(sent) / 3


def test_months_expire_whole_and_where_the_zone_has_them_begin():
    run = CalmRun('every = "1mo"\ntime_zone = "Asia/Tokyo"\nkeep = "2mo"', at("2024-06-01T00:00Z"))
    march = at("2024-03-01T00:00+09:00")
    run.send([march - 1] * 20 + [march] * 5 + [at("2024-05-30T00:00Z")] * 50)
    assert run.coverage.span == (march, at("2024-06-01T00:00+09:00"))
    assert sorted(run.cell_sizes()) == [5, 50]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('every = "1M"', '"1mo" \\(a month\\)'),
        ('every = "101y"', "too long"),
        ('every = "1d"\ntime_zone = "New York"', "not a time zone"),
        ('time_zone = "Asia/Tokyo"', "Add a line such as every"),
        ('every = "6y"\ntime_zone = "Asia/Tokyo"', 'at most "5y"'),
    ],
)
def test_buckets_that_cannot_be_are_refused_with_their_place(settings, said):
    with pytest.raises(SketchwoodError, match=rf"rollups\[0\].*{said}"):
        parse_pipeline(STREAM + settings)


def test_a_zone_and_months_name_state_of_their_own_and_their_spelling_does_not():
    def id_of(settings):
        return parse_pipeline(STREAM + settings).definitions[0].id

    distinct = ['every = "1mo"', 'every = "1m"', 'every = "30d"', 'every = "1mo"\ntime_zone = "UTC"']
    assert len(set(map(id_of, distinct))) == len(distinct)
    assert id_of('every = "1y"') == id_of('every = "4q"') == id_of('every = "12mo"')
