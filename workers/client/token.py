"""The token that a worker asks for, and that its clients send."""

import re

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.environment import secret


def bearer_token(given: str | None = None) -> str | None:
    """The one given, or else the environment's. Checked here, because HTTP libraries' errors quote it."""
    token = (given or secret("TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]{0,1024}", token):
        raise SketchwoodError("SKETCHWOOD_TOKEN must be up to 1,024 ASCII letters, digits and marks.")
    return token or None
