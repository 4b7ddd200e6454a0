"""The summaries that a rollup can name, by setting. A new one is a line at the end, and its file."""

from typing import NamedTuple

from sketchwood.schemas.settings import ANY_TYPE, NUMERIC, FieldType


class SummaryEntry(NamedTuple):
    file: str  # in workers/rollups/summaries
    classes: list[str]
    place: int  # among a stored page's columns, so it never changes
    types: tuple[FieldType, ...] = ANY_TYPE  # of the fields that the setting lists
    keyed: bool = False  # written { key = [fields] }, with a key of any type


SUMMARY_KINDS = {
    "distinct": SummaryEntry("theta", ["Theta"], 2),
    "hll": SummaryEntry("hll", ["Hll"], 3),
    "frequent": SummaryEntry("frequent", ["Frequent"], 6),
    "sample": SummaryEntry("sample", ["RowSample"], 9),
    "totals": SummaryEntry("totals", ["Totals"], 1, NUMERIC),
    "quantiles": SummaryEntry("quantiles", ["Quantiles"], 5, NUMERIC),
    "weighted": SummaryEntry("weighted", ["Gains", "Losses"], 7, NUMERIC, keyed=True),
    "turnstile": SummaryEntry("net", ["Net"], 8, NUMERIC, keyed=True),
    "per": SummaryEntry("per_key", ["PerKey"], 4, NUMERIC, keyed=True),
    "sequence": SummaryEntry("sequence", ["Numbering"], 10, ("integer",)),
    "spread": SummaryEntry("spread", ["Spread"], 11, NUMERIC),
    "first_last": SummaryEntry("first_last", ["FirstLast"], 12),
}
