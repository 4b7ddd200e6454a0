"""Weekly rollups. `weeks/` has the folders that formats 1 and 2 made of turn 0, with weeks from Thursday."""

from datetime import UTC, datetime, timedelta

import msgspec

PIPELINE = """
name = "weeks"
[streams.ever]
time = "ts"
fields = { site = "text", n = "integer" }
rollups = [{ by = ["site"], every = "1w", totals = ["n"] }]
[streams.kept]
time = "ts"
fields = { site = "text", n = "integer" }
rollups = [{ every = "1w", keep = "4w", totals = ["n"] }]
[streams.daily_too]
time = "ts"
fields = { site = "text", n = "integer" }
rollups = [{ every = "1w", totals = ["n"] }, { every = "1d", totals = ["n"] }]
"""
STREAMS = ("ever", "kept", "daily_too")
_HOURS = [range(0, 59 * 24, 2), range(59 * 24, 68 * 24, 2), range(68 * 24, 140 * 24, 2)]


def rows_of(turn):
    """From 1 January 2024 to 28 February, to 8 March and to 19 May. Turn 1 begins with late rows."""
    hours = [*(range(29 * 24 + 1, 59 * 24, 10) if turn == 1 else ()), *_HOURS[turn]]
    first = datetime(2024, 1, 1, tzinfo=UTC)
    return [{"ts": first + timedelta(hours=hour), "site": f"s{hour % 3}", "n": hour} for hour in hours]


def write_turn(folder, turn):
    """Returns `run`'s arguments."""
    (folder / f"{turn}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(rows_of(turn)))
    return [f"{stream}={turn}.jsonl" for stream in STREAMS]
