import numpy as np
import pytest
from rich.console import Console

from sketchwood.workers.models.views import plot_model, show_model
from tests.support.online_kinds import EVERY_KIND, global_model, kind_for, mixed_rows

KEY = r"[red]\x1b[2J$_"  # as the rows' keys must be printed: with no effect on the terminal
SHOWN = {
    "linear": "heaviest weights",
    "kmeans": "global centres",
    "pca": "2 global components",
    "ski_rental": KEY,
    "portfolio": KEY,
}


@pytest.mark.parametrize("wild", [False, True])
@pytest.mark.parametrize("name", EVERY_KIND)
def test_each_kind_is_shown_and_drawn(name, wild, tmp_path):
    columns, console = mixed_rows(2000, wild), Console(record=True, width=120)
    kind = kind_for(columns, EVERY_KIND[name])
    description = {"kind": name} | kind.describe(global_model(kind, columns, np.array(columns["home"])))
    show_model(description, console)
    text = console.export_text()
    assert f"{description['seen']:,} rows" in text
    assert SHOWN.get(name, name) in text
    assert ("breaks this model's keying" in text) == (wild and "keying" in description)
    plot_model(description, tmp_path / "model.svg")
    assert (tmp_path / "model.svg").read_text().count("<path") > 10
