import re

import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import load_pipeline, parse_pipeline

SHOP = """
name = "shop"
[streams.visits]
time = "ts"
fields = { user = "text", site = "text", spent = "number", bought = "text" }
[[streams.visits.rollups]]
by = ["site"]
every = "1m"
keep = "7d"
distinct = ["user"]
quantiles = ["spent"]
[models.buyer]
stream = "visits"
kind = "cvfdt"
features = ["spent"]
label = "bought"
"""


def ids(text):
    return [definition.id for definition in parse_pipeline(text).definitions]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["user"]', '["usr"]', 'streams.visits.rollups[0].distinct: no field "usr". Did you mean "user"?'),
        ("quantiles", "quantile", 'streams.visits.rollups[0]: no key "quantile". Did you mean "quantiles"?'),
        ('"number"', '"numbr"', 'streams.visits.fields.spent: no choice "numbr". Did you mean "number"?'),
        ('quantiles = ["spent"]', 'quantiles = ["site"]', '"site" is text, and number or integer is needed'),
        ('"1m"', '"1 minute"', "streams.visits.rollups[0].every: '1 minute' is not a length of time"),
        ('every = "1m"', "", "`keep` needs time buckets"),
        ('stream = "visits"', 'stream = "visit"', 'models.buyer.stream: no stream "visit". Did you mean'),
        ('"shop"', '"my shop"', 'name: "my shop" cannot be a name'),
        ('time = "ts"', 'name = "web.visits"', 'streams.visits: no key "name"'),
        ('label = "bought"', 'label = "bought"\noutput = "visits"', "models.buyer.output: the model reads"),
        ('name = "shop"', "", "missing key `name`"),
        ("[models.buyer]", "[models.buyer", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_place(tmp_path, old, new, message):
    (tmp_path / "shop.toml").write_text(SHOP.replace(old, new))
    with pytest.raises(SketchwoodError, match=r"shop\.toml: .*" + re.escape(message)):
        load_pipeline(tmp_path / "shop.toml")


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ('"7d"', '"30d"', [True, True]),
        ('"1m"', '"60s"', [True, True]),
        ('user = "text"', 'user = "text", unused = "number"', [True, True]),
        ('label = "bought"', 'label = "bought"\noutput = "scores"', [True, True]),
        ('"1m"', '"5m"', [False, True]),
        ('user = "text"', 'user = "integer"', [False, True]),
        ('label = "bought"', 'label = "bought"\nwindow = 1000', [True, False]),
        ('time = "ts"', 'time = "at"', [False, False]),
        ('time = "ts"', 'time = "ts"\ntopic = "other"', [False, False]),
    ],
)
def test_an_edit_keeps_the_state_of_only_what_means_the_same(old, new, kept):
    assert [a == b for a, b in zip(ids(SHOP), ids(SHOP.replace(old, new)), strict=True)] == kept


def test_writing_out_the_defaults_of_late_labels_keeps_the_stored_state():
    def late(settings):
        labels = f'id = "user"\nlabels = {{ stream = "orders"{settings} }}\n'
        orders = '[streams.orders]\nfields = { user = "text", bought = "text" }\n'
        return ids(SHOP.replace(', bought = "text"', "") + labels + orders)

    assert late(', wait = "60m", max_waiting = 1000000') == late("") != late(', wait = "2h"')
