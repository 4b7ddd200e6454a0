"""Logging for commands that stay up."""

import logging


def start_logging(verbose: bool = False) -> None:
    level = logging.INFO if verbose else logging.WARNING
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("sketchwood").setLevel(logging.INFO)
    if not verbose:
        # Their warnings describe ordinary rebalances and busy timers.
        for library in ("faust", "mode", "aiokafka"):
            logging.getLogger(library).setLevel(logging.ERROR)
