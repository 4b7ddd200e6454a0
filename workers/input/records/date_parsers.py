"""`strptime` and dateutil, made strict. Each returns None for an ambiguous text."""

import re
from datetime import datetime

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_KNOWN_ORDER = rf"^\d{{4}}-(0\d|1[0-2])-\d\d(?!\d)|^\d{{8}}T\d|{_MONTH}"
_NAME_BEFORE_OFFSET = rf"(?<![A-Z])(?!{_MONTH})[A-Z]{{3,5}} ?(?=[+-]\d)"
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 28))


def parse_by_pattern(pattern: str, text: str) -> datetime | None:
    try:
        time = datetime.strptime(text.strip(), pattern)
    except ValueError:
        return None
    if "%Z" in pattern and not (time.tzinfo or re.search("(?i)UTC|GMT", text)):
        return None  # strptime takes the names of this machine's zone too, and drops them
    # It also takes numbers that lack their zeros, and so would read 202411 as the 1st of January.
    joined = re.findall("(?:%[Yymd]){2,}(?:%[HMS])*", pattern)
    return time if all(time.strftime(codes) in text for codes in joined) else None


def parse_spelled_out(text: str) -> datetime | None:
    """Such as "1 Dec 2010 8:26 AM"."""
    if len(text) > 64 or not re.search(_KNOWN_ORDER, text):
        return None
    text = re.sub(_NAME_BEFORE_OFFSET, "", text)  # dateutil would take GMT+1 for -01:00, as POSIX does
    from dateutil import parser

    try:
        # A part that the text leaves out is taken from the default, and so shows as a difference.
        one, other = (parser.parse(text, default=default, tzinfos=_known_zone) for default in _DEFAULTS)
        one.utcoffset()  # raises if it is a day or more
    except (ValueError, ArithmeticError):
        return None
    has_whole_year = re.search(rf"(?<![\d+:.]){one.year:04}", text)
    return one if one == other and has_whole_year else None


def _known_zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(f"{name} names several zones")
    return offset
