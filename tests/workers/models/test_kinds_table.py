"""A kind of model is one folder and one line in the table."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from sketchwood.schemas.editor_schema import editor_schema
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.model_kinds import KINDS
from sketchwood.workers.models import kind_class
from sketchwood.workers.models.classifier import ClassifierKind
from tests.support.online_kinds import mixed_rows, pipeline_for

ROOT = Path(__file__).parents[3]
# The table, and the demo and `init`, which choose a kind as a user does.
MAY_NAME_KINDS = {"schemas/model_kinds.py", "workers/input/drafting/draft.py"}
MAY_NAME_KINDS |= {"workers/cli/demo/shop.py", "workers/cli/demo/show.py"}


@pytest.mark.parametrize("name", KINDS)
def test_no_file_outside_its_folder_names_a_kind(name):
    spelling = "[-_ ]?".join(name.replace("_", ""))  # also k-means and SkiRental
    pattern = re.compile(rf"\b{spelling}(kind|learner)?\b", re.IGNORECASE)
    naming = {
        path.relative_to(ROOT).as_posix()
        for path in [*ROOT.glob("schemas/**/*"), *ROOT.glob("workers/**/*")]
        if path.suffix in (".py", ".js", ".yaml", ".html", ".css") and pattern.search(path.read_text())
    }
    own = f"workers/models/{KINDS[name].folder}/"
    assert "schemas/model_kinds.py" in naming
    assert {path for path in naming if not path.startswith(own)} <= MAY_NAME_KINDS


@pytest.mark.parametrize("name", KINDS)
def test_the_pipeline_file_offers_and_suggests_each_kind(name):
    assert name in editor_schema()["$defs"]["Model"]["properties"]["kind"]["enum"]
    with pytest.raises(SketchwoodError, match=f'models.m.kind: no choice "{name}s". Did you mean "{name}"'):
        pipeline_for(mixed_rows(1), f'kind = "{name}s"')
    assert KINDS[name].has_label == issubclass(kind_class(name), ClassifierKind)


def test_the_commands_and_the_client_start_without_numpy():
    check = """
import sys
import sketchwood.workers.client, sketchwood.workers.models.views
from sketchwood.workers.cli.main import build_app
build_app()
print(*{"numpy", "numba", "pyarrow"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", check], text=True).split() == []
