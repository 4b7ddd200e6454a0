from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.records import decode, fates, stream_of


def micros(*parts, zone=UTC):
    return (datetime(*parts, tzinfo=zone) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def read(values, **options):
    return decode(stream_of({}, time="ts", **options), [{"ts": value} for value in values])


WHEN = micros(2024, 3, 5, 14, 7)
SECONDS = WHEN // 10**6


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-05T14:07:00Z",
        "2024-03-05 14:07",
        "2024-03-05T15:07:00.000+01:00",
        "2024-03-05T09:07:00-0500",
        "2024-03-05 15:07:00+01",
        "2024-03-05T14:07:00.000000999Z",
        "2024-03-05 14:07:00,000",
        "2024-03-05T15:07+01:00[Europe/Paris]",
        "2024-03-05 14:07:00 UTC",
        "2024-03-05 15:07:00 +0100",
        "20240305T140700Z",
        " 2024/3/5 14:07 ",
        "05.03.2024 14:07",
        "5.3.2024,  9:07 -5",
        "5 Mar 2024 2:07 PM",
        "March 5, 2024 14:07",
        "Tue, 05 Mar 2024 14:07:00 GMT",
        "Tue Mar 05 2024 15:07:00 GMT+0100",
        *[SECONDS * 1000**power for power in range(4)],
        float(SECONDS),
        str(SECONDS * 10**9),
    ],
)
def test_common_spellings_give_one_time(spelling):
    assert read([spelling]).batch.times.tolist() == [WHEN]
    assert read(["2024-03-05T14:07:00Z", spelling, "bad", SECONDS]).batch.times.tolist() == [WHEN] * 3


@pytest.mark.parametrize(
    ("options", "spelling", "expected"),
    [
        ({}, SECONDS + 0.25, WHEN + 250_000),
        ({"time_unit": "s"}, -86_400, micros(1969, 12, 31)),
        ({}, "0001-01-01", micros(1, 1, 1)),
        ({"time_unit": "ms"}, 1500, 1_500_000),
        ({"time_format": "day-first"}, "5/3/2024 14:07", WHEN),
        ({"time_format": "month-first"}, "3/5/24 2:07 PM", WHEN),
        ({"time_format": "%d %b %y %Hh%M"}, "05 Mar 24 14h07", WHEN),
        ({"time_format": "%Y%m%d"}, 20240305, micros(2024, 3, 5)),
        ({"time_format": "%d/%m/%Y %H:%M%z"}, "05/03/2024 15:07+0100", WHEN),
        ({"time_format": "%Y%m"}, 202403, micros(2024, 3, 1)),
        ({"time_format": "%d%m%Y"}, 1022024, micros(2024, 2, 1)),
        ({"time_format": "%y%m%d"}, 90131, micros(2009, 1, 31)),
        ({"time_format": "month-first"}, "03.05.2024 14:07", WHEN),
        ({"time_unit": "d"}, 20150, micros(2025, 3, 3)),
        ({"time_unit": "d", "time_zone": "America/New_York"}, "19650", micros(2023, 10, 20, 4)),
        ({}, "05-MAR-2024 3 PM GMT+1", micros(2024, 3, 5, 14)),
        ({}, "2024-03-05 09:07 EST-0500", WHEN),
        ({"time_format": "%d %b %Y %H:%M %Z", "time_zone": "Asia/Tokyo"}, "05 Mar 2024 14:07 UTC", WHEN),
        ({"time_format": "%Y%m%dT%H%MZ", "time_zone": "Asia/Tokyo"}, "20240305T1407Z", WHEN),
        ({"time_format": "excel"}, 45356.588194, WHEN),
        ({"time_zone": "America/New_York"}, "2024-03-05 09:07", WHEN),
        ({"time_zone": "America/New_York"}, "2024-03-05 14:07Z", WHEN),
        ({"time_zone": "America/New_York"}, SECONDS, WHEN),
        ({"time_zone": "Europe/Berlin"}, "2024-10-27 02:30", micros(2024, 10, 27, 0, 30)),
        ({"time_zone": "Europe/Berlin"}, "2024-03-31 02:30", micros(2024, 3, 31, 1, 30)),
    ],
)
def test_units_formats_and_zones_are_honoured(options, spelling, expected):
    assert read([spelling], **options).batch.times.tolist() == [expected]


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (None, "the time is missing"),
        ("01/02/2024", 'Set time_format to "day-first" or "month-first"'),
        *[
            (value, "is not a time")
            for value in (
                *("2024-02-30", "2024-13-01", "0000-01-01", "March 2024", "14:07", "5 Mar 2024 14:07 CST"),
                *("2024-03-05 14:07+99:00", True, 1e300, 2**70),
                *("Tue March 2024", "05-Mar-24 14:07 -0500", "5 Mar 24 1407", "5 Mar", "0901311407"),
            )
        ],
    ],
)
def test_what_is_no_time_is_rejected(value, said):
    decoded = read([SECONDS, value])
    assert len(decoded.batch) == 1
    assert said in decoded.rejected[0].reason


@pytest.mark.parametrize(
    ("number", "fix"),
    [
        *[(number, '"d" for days') for number in (0, 7, 20150, -86_400, -(10**9), 140_700_123, 10**10)],
        (45322.5, '"excel"'),
        (202401, '"%Y%m"'),
        (20240131, '"%Y%m%d"'),
        (2024013114, '"%Y%m%d%H"'),
        (202401311407, '"%Y%m%d%H%M"'),
        (20240131140700, '"%Y%m%d%H%M%S"'),
        (20240131140700123, '"%Y%m%d%H%M%S%f"'),
        (20240131140700.5, "time_unit"),
        (2401311407, "time_format"),
    ],
)
def test_a_number_that_need_not_be_an_epoch_is_rejected_with_the_fix(number, fix):
    decoded = read([number, SECONDS, str(number)])
    assert decoded.batch.offsets.tolist() == [1]
    assert [fix in reason for _, reason in decoded.rejected] == [True, True]


YEAR_FIRST = ["%Y%m", "%Y%j", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S%f"]
OTHER_ORDERS = ["%y%m%d", "%d%m%y", "%d%m%Y", "%m%d%Y", "%y%m%d%H%M%S", "%d%m%Y%H%M", "%m%d%Y%H%M"]


@given(st.datetimes(datetime(1900, 1, 1), datetime(2099, 1, 1)), st.integers(2000, 2039))
def test_no_date_in_digits_is_taken_for_an_epoch(time, year):
    recent = time.replace(year=year, day=min(time.day, 28))
    digits = [*map(time.strftime, YEAR_FIRST), *map(recent.strftime, OTHER_ORDERS)]
    digits += [time.strftime("%Y%m%d%H%M%S%f")[:-3], recent.strftime("%y%m%d%H%M%S%f")[:-3]]
    assert len(read([*digits, recent.strftime("%d%m%Y%H%M%S")]).batch) == 0
    assert len(read([int(each) for each in digits if each[0] != "0"]).batch) == 0


@given(st.integers(micros(1983, 1, 1) // 10**6, micros(2030, 1, 1) // 10**6), st.integers(0, 999))
def test_an_epoch_of_our_time_needs_no_setting(seconds, milliseconds):
    epochs = [seconds, *((seconds * 1000 + milliseconds) * 1000**power for power in range(3))]
    expected = [seconds * 10**6, *[seconds * 10**6 + milliseconds * 1000] * 3]
    assert read([*epochs, *map(str, epochs)]).batch.times.tolist() == expected * 2


@given(st.lists(st.integers(0, 10**19) | st.integers(19 * 10**8, 21 * 10**8), min_size=2, max_size=4))
def test_a_number_is_read_alike_as_text_and_whatever_is_beside_it(numbers):
    alone = [time for number in numbers for time in read([number]).batch.times.tolist()]
    assert read([*numbers, *map(str, numbers)]).batch.times.tolist() == alone * 2


@pytest.mark.parametrize(("pattern", "value"), [("%Y%m%d", 202411), ("%Y%m%d%H%M", 20241231)])
def test_digits_of_another_length_are_not_fitted_to_a_pattern(pattern, value):
    assert len(read([value], time_format=pattern).rejected) == 1


def test_an_epoch_past_year_9999_does_not_wrap_round():
    assert len(read([2**62, 18_446_744_073_710, 253_402_300_800], time_unit="s").rejected) == 3


def test_a_day_that_is_no_month_is_not_taken_for_one():
    assert len(read(["13/01/2024 1:00 PM"], time_format="month-first").rejected) == 1


@given(
    st.lists(st.datetimes(datetime(1000, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y %H:%M:%S.%f", "%Y%m%d%H%M", "(%m.%d.%Y) %H", "%b %d %Y %I:%M %p"]),
)
def test_a_pattern_is_read_as_strptime_reads_it(times, pattern):
    spelled = [time.strftime(pattern) for time in times]
    parsed = [datetime.strptime(text, pattern) for text in spelled]
    expected = [micros(*time.timetuple()[:6], time.microsecond) for time in parsed]
    assert read(spelled, time_format=pattern).batch.times.tolist() == expected


@given(st.datetimes(datetime(1975, 1, 1), datetime(2100, 1, 1)).map(lambda time: time.replace(hour=12)))
def test_a_zone_is_applied_as_zoneinfo_applies_it(time):
    expected = micros(*time.timetuple()[:6], time.microsecond, zone=ZoneInfo("Australia/Sydney"))
    assert read([time.isoformat()], time_zone="Australia/Sydney").batch.times.tolist() == [expected]


NEARLY_ISO = st.builds(
    "".join,
    st.tuples(
        st.sampled_from(["2024-03-05", "2024-02-30", "0000-01-01", "9999-12-31", "2024-3-5", "20240305"]),
        st.sampled_from(
            ["", "T14", " 14:07", "T1407", "T23:59:60", "T24:00", " 23:07:00.", "T14:07:00.1234567"]
        ),
        st.sampled_from(["", "", "Z", "+01", "-0130", "+01:30", "+24:00", "+1", " "]),
    ),
)


@settings(max_examples=150)
@given(st.lists(NEARLY_ISO, min_size=2, max_size=4))
def test_a_time_does_not_depend_on_its_neighbours(values):
    assert fates(read(values)) == {offset: fates(read([value]))[0] for offset, value in enumerate(values)}
