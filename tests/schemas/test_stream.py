import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline


def pipeline(settings):
    stream = f'[streams.s]\nfields = {{ a = "text", b = "text" }}\n{settings}'
    return parse_pipeline(f'name = "p"\n{stream}\n[[streams.s.rollups]]\ndistinct = ["a"]')


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('paths = { aa = "x" }', 'Did you mean "a"'),
        ('paths = { a = "$header.x" }', r"\$headers"),
        ('time_zone = "UTC"', "describes the time field"),
        ('time = "t"\ntime_zone = "Mars/Olympus"', "not a time zone"),
        ('time = "t"\ntime_format = "dd/MM/yyyy"', "does not describe a date"),
        ('time = "t"\ntime_format = "%Y %Y"', "does not describe a date"),
        ('time = "t"\ntime_format = "day-first"\ntime_unit = "s"', "Keep one"),
    ],
)
def test_a_wrong_setting_is_explained(settings, said):
    with pytest.raises(SketchwoodError, match=said):
        pipeline(settings)


def test_state_is_shared_only_where_values_are_read_alike():
    changes = [
        "",
        'time_zone = "UTC"',
        'time_format = "excel"',
        'missing = ["-"]',
        'paths.a = "x"',
        'paths.t = "x"',
    ]
    ids = [pipeline(f'time = "t"\n{change}').definitions[0].id for change in changes]
    assert len(set(ids)) == len(changes)
    assert pipeline('time = "t"\npaths.b = "x"').definitions[0].id == ids[0]
