"""Logging for commands that stay up."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

from sketchwood.schemas.errors import SketchwoodError

LogFormat = Literal["text", "json"]


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def start_logging(verbose: bool = False, log_format: LogFormat = "text") -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(JsonLines() if log_format == "json" else text)
    logging.basicConfig(level=logging.INFO if verbose else logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("sketchwood").setLevel(logging.INFO)
    if not verbose:
        # Their warnings describe ordinary rebalances and busy timers.
        for library in ("faust", "mode", "aiokafka"):
            logging.getLogger(library).setLevel(logging.ERROR)


@contextmanager
def last_words(log_format: LogFormat) -> Iterator[None]:
    """In a JSON log, the error that ends the process is JSON too."""
    try:
        yield
    except Exception as error:
        if log_format == "text":
            raise
        logging.getLogger("sketchwood").critical("%s", error, exc_info=not isinstance(error, SketchwoodError))
        sys.exit(1)
