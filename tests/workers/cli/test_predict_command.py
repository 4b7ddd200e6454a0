import json

import pyarrow.csv
import pytest

from sketchwood.schemas.errors import SketchwoodError
from tests.support.commands import invoke
from tests.support.web import SHOP, shop, visits


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.toml").write_text(SHOP)
    return lambda name, *arguments: invoke(
        "predict", "shop.toml", name, "new.csv", "--state", "state", *arguments
    )


def test_each_row_gets_a_line_whether_it_can_be_read_or_not(predict, tmp_path):
    shop(tmp_path / "state", visits(10_000))
    rows = visits(150_000, seed=1)  # more than one block
    pyarrow.csv.write_csv(rows.select(["site", "spent", "items"]), "new.csv")
    lines = (tmp_path / "new.csv").read_text().splitlines()
    for bad in (3, 149_990):
        lines[bad + 1] = "x,a lot,1"
    (tmp_path / "new.csv").write_text("\n".join(lines))
    result = predict("buyer", "--json")
    predictions = list(map(json.loads, result.stdout.splitlines()))
    assert [at for at, each in enumerate(predictions) if "error" in each] == [3, 149_990]
    assert list(predictions[0]) == ["prediction", "probabilities"]
    right = [
        each["prediction"] == label
        for each, label in zip(predictions, rows["bought"].to_pylist(), strict=True)
    ]
    assert sum(right) > 0.97 * len(rows)
    assert "version 10,000" in result.stderr


def test_people_get_a_table_with_no_control_codes(predict, tmp_path):
    rows = visits(4000)
    labels = pyarrow.array([f"\x1b[2J{label}" for label in rows["bought"].to_pylist()])
    shop(tmp_path / "state", rows.drop_columns("bought").append_column("bought", labels))
    (tmp_path / "new.csv").write_text("site,spent,items\nit's,5,1\nit's,a lot,1\n")
    heading, scored, rejected = predict("buyer", "--reason").stdout.splitlines()
    assert heading.split() == ["row", "prediction", "probabilities", "reason"]
    assert scored.split()[:2] == ["1", "\\x1b[2Jyes"]
    assert "spent <=" in scored
    assert rejected.split()[:2] == ["2", "rejected:"]
    assert predict("kinds").stdout.split()[:3] == ["row", "prediction", "distance"]


def test_before_any_model_the_command_says_so(predict, tmp_path):
    shop(tmp_path / "state", visits(0))
    (tmp_path / "new.csv").write_text("site,spent,items\nApps,5,1\n")
    with pytest.raises(SketchwoodError, match="no model yet"):
        predict("buyer")
