"""Errors that a user can act on. The commands print them as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from sketchwood.algorithms.core.errors import SketchwoodError

__all__ = ["LostDataError", "SketchwoodError", "unknown"]


class LostDataError(SketchwoodError):
    """Input or state is gone, so that going on would give numbers that are too small."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The sentence for a name that does not exist, with the nearest one that does."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f'no {what} "{name}". Did you mean "{by_folded[nearest[0]]}"?'
    return f'no {what} "{name}". Choose from: {", ".join(by_folded.values()) or "(none)"}.'
