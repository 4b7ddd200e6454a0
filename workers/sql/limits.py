"""How much one query may take."""

from sketchwood.schemas.errors import SketchwoodError

MAX_LENGTH = 20_000  # characters
MAX_DEPTH = 100  # levels of the parsed query
MAX_TERMS = 20_000  # once aliases and WITH are written out, which could otherwise double it at each step
MAX_GROUPINGS = 64  # of ROLLUP, CUBE and GROUPING SETS
MAX_POINTS = 1000  # in a list of quantiles or bins
MAX_SECONDS = 30
MAX_ROWS = 2_000_000  # before LIMIT
MAX_ANSWER_BYTES = 64 << 20
MAX_HELD_BYTES = 512 << 20  # of cells waiting to be read; and again of tables; and again inside DuckDB


def too_deep() -> SketchwoodError:
    return SketchwoodError(f"the query is nested too deeply. The limit is {MAX_DEPTH} levels.")


def too_large() -> SketchwoodError:
    return SketchwoodError(
        f"the query needs more memory than its limit of {MAX_HELD_BYTES >> 20} MB. Ask for fewer groups."
    )


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise SketchwoodError(f"the query has more than {MAX_ROWS:,} groups, the limit. Narrow its WHERE.")
