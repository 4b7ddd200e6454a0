"""How much one query may take."""

from sketchwood.schemas.errors import SketchwoodError

MAX_LENGTH = 20_000  # characters
MAX_DEPTH = 100  # levels of the parsed query
MAX_TERMS = 20_000  # in a SELECT once aliases are written out, which could otherwise double it at each step
MAX_SUBQUERIES = 32  # in the conditions on one key
MAX_POINTS = 1000  # in a list of quantiles or bins
MAX_SECONDS = 30
MAX_ROWS = 2_000_000  # before LIMIT
MAX_ANSWER_BYTES = 64 << 20
VALUE_BYTES = 16  # what a value counts for in an answer, beside its text
MAX_HELD_BYTES = 512 << 20  # of cells waiting to be read


def check_answer_size(size: int) -> None:
    if size > MAX_ANSWER_BYTES:
        raise SketchwoodError(f"the answer is over the limit of {MAX_ANSWER_BYTES >> 20} MB. Add a LIMIT.")
