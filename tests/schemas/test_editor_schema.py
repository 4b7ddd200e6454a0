import tomllib

import pytest
from jsonschema import Draft202012Validator

from sketchwood.schemas.editor_schema import editor_schema
from sketchwood.schemas.pipeline import parse_pipeline

PIPELINE = """
name = "shop"
[streams.visits]
time = "ts"
fields = { user = "text", spent = "number" }
[[streams.visits.rollups]]
every = "1m"
distinct = ["user"]
distinct_error = "1%"
[models.buyer]
stream = "visits"
kind = "cvfdt"
features = ["spent"]
label = "user"
window = 1000
"""


def errors(text):
    Draft202012Validator.check_schema(editor_schema())
    return list(Draft202012Validator(editor_schema()).iter_errors(tomllib.loads(text)))


def test_a_valid_file_passes():
    parse_pipeline(PIPELINE)
    assert not errors(PIPELINE)


@pytest.mark.parametrize(
    ("right", "wrong"), [("every", "evry"), ("1m", "soon"), ("number", "float"), ("cvfdt", "x")]
)
def test_a_mistake_is_marked(right, wrong):
    assert len(errors(PIPELINE.replace(right, wrong))) == 1
