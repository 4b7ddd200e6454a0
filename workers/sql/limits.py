"""How much one query may take."""

MAX_LENGTH = 20_000  # characters
MAX_DEPTH = 100  # levels of the parsed query
MAX_TERMS = 20_000  # in a SELECT once aliases are written out, which could otherwise double it at each step
MAX_SUBQUERIES = 32  # in the conditions on one key
MAX_POINTS = 1000  # in a list of quantiles or bins
MAX_SECONDS = 30
MAX_ROWS = 200_000  # before LIMIT
MAX_ANSWER_BYTES = 64 << 20
MAX_HELD_BYTES = 512 << 20  # of sketches waiting to be read
