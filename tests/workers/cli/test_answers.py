import json

import msgspec
import pandas as pd
import pytest

from sketchwood.schemas.answers import Answer, Covers
from sketchwood.workers.cli.answers import print_answer
from sketchwood.workers.client.frames import frame_of

ANSWER = Answer(
    columns=["site", "users", "spent", "hour"],
    types=["text", "integer", "map", "time"],
    rows=[["=1+1\x1b[2J[red]", 100, {"30.0": 10, "inf": 5}, "2026-03-01T09:00:00Z"], [None, 7, None, None]],
    bounds=[[None, [97, None], {"30.0": [9, 11], "inf": None}, None], [None] * 4],
    covers=Covers(start="a", end="b", offsets={"visits": {0: 5}}, missing=["visits:1"], age_s=2),
    warnings=["Take care."],
)


def test_json_has_the_promised_keys_and_decodes_back(capsys):
    print_answer(ANSWER, "json")
    printed = capsys.readouterr().out
    assert set(json.loads(printed)["covers"]) == {"from", "to", "offsets", "missing", "age_s", "behind"}
    assert msgspec.json.decode(printed, type=Answer) == ANSWER


def test_a_table_shows_bounds_bars_coverage_and_text_as_text(capsys):
    print_answer(ANSWER, "table")
    out, err = capsys.readouterr()
    for shown in (
        "=1+1\\x1b[2J[red]",
        "~100 (97 to ?)",
        f"≤ 30 {'█' * 30} ~10 (9 to 11)",
        f"more {'█' * 15} ",
    ):
        assert shown in out
    for noted in ("a to b", "NOT heard from: visits:1", "warning: Take care."):
        assert noted in err


def test_csv_has_columns_for_bounds_and_no_formulas(capsys):
    print_answer(ANSWER, "csv")
    header, first, second = capsys.readouterr().out.splitlines()
    assert header == "site,users,users_low,users_high,spent,spent_low,spent_high,hour"
    assert first.startswith("'=1+1")
    assert second == ",7,7,7,,,,"


def test_a_frame_has_bounds_types_and_warnings():
    with pytest.warns(UserWarning, match="Take care"):
        frame = frame_of(ANSWER)
    assert frame["users_low"].tolist() == [97, 7]
    assert frame["hour"][0] == pd.Timestamp("2026-03-01 09:00", tz="UTC")
    assert frame.attrs["covers"]["missing"] == ["visits:1"]
