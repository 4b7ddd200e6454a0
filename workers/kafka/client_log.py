"""Where librdkafka's own messages go."""

import logging
import time

_QUIET_S = 10


class _OnceInAWhile(logging.Filter):
    """Every client reports every failed attempt to connect, many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        subject, now = record.getMessage().partition(" ")[0], time.monotonic()
        if subject == "CONFWARN":  # a consumer has been given a producer's setting, or the reverse
            return False
        if now - self._said_at.get(subject, -_QUIET_S) < _QUIET_S:
            return False
        self._said_at[subject] = now
        return True


CLIENT_LOG = logging.getLogger("librdkafka")
CLIENT_LOG.addFilter(_OnceInAWhile())
# Only workers set logging up. Another command's one error names the cause.
CLIENT_LOG.addHandler(logging.NullHandler())
