"""Detects a feature's extreme outliers, called wild values, in constant memory.

A fence stands REACH times the range of the ordinary values away from them, so a heavy tail pushes it out.
Values beyond it are wild until they have kept coming for LASTING rows. A wild value that came before there
was a fence is found out later, when most values have stayed far from it.
"""

from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import helper, inlined

Fences = NDArray[Any]

REACH = 100.0
LASTING = 1024  # rows
_FIRST_REVIEW, _REVIEW_EVERY = 16, 128  # rows. The time between reviews doubles from one to the other
_EVIDENCE = 10  # values needed before a range is used
# After this many values in a range REACH times narrower (or REACH² times), the range narrows whatever its
# history. The counts are high because a slowly drifting feature also looks narrow for a while.
_ENOUGH, _ENOUGH_IF_FAR = 65_536, 4096
_COMMON = 1 / 8  # a value with this share of the rows is data, and not a sentinel for "unknown"
_NO_WIDTH = 1e-30

FENCE = np.dtype(
    [
        (name, "f8")
        for name in (
            # Since the last review: the values strictly between `low` and `high`, and how many were on those.
            *("inner_low", "inner_high", "inner", "at_low", "at_high"),
            *("low", "high"),  # of the ordinary values
            "margin",  # the least distance from there to the fence. Infinite while there is no fence
            "evidence",  # how many values support the range, leaving out repeats of its commoner end
            "past",  # the same with those repeats, except in periods that had only repeats
            *("quiet_low", "quiet_high", "quiet"),  # the latest values, while their range is far narrower
            "wild",  # since the last review
            # While wild values keep coming: for how many rows, how many, among how many, and the least wild.
            *("streak", "streak_wild", "streak_values", "nearest"),
            "is_varied",  # other wild values lie around `nearest`
            "has_moved",  # the last review dropped the old range, so the feature must be rescaled
        )
    ]
)


def new_fences(count: int) -> Fences:
    fences = np.zeros(count, FENCE)
    for name in ("inner_low", "low", "quiet_low", "margin", "nearest"):
        fences[name] = inf
    for name in ("inner_high", "high", "quiet_high"):
        fences[name] = -inf
    return fences


def stored_fences(fences: Fences, initial: Fences | None = None) -> dict[str, Any]:
    """Keys for a model's state. Fences hold raw values, so they never go into a snapshot."""
    initial = new_fences(len(fences)) if initial is None else initial
    return {} if fences.tobytes() == initial.tobytes() else {"fences": fences.view(np.float64)}


def restore_fences(fences: Fences, state: Any) -> None:
    if "fences" in state:
        fences[:] = state["fences"].view(FENCE)


def are_outsized(spreads: NDArray[np.float64], counts: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Of several learners' spreads, those far above the usual one that rest on few values.

    Such a learner began with wild values, and has not seen enough others to know.
    """
    usual = weighted_median(spreads, counts)
    return (counts < 2 * LASTING) & (spreads > REACH * usual) & (usual > _NO_WIDTH)


def weighted_median(values: NDArray[np.float64], weights: NDArray[np.float64]) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf")) if weights.any() else 0.0


@inlined
def is_wild(fence: Any, value: float) -> bool:
    return bool(_distance(value, fence.low, fence.high) > max(fence.margin, REACH * (fence.high - fence.low)))


@inlined
def admit(fence: Any, value: float) -> bool:
    """Record a value, and return whether it is ordinary."""
    if (fence.inner_low <= value) & (value <= fence.inner_high):
        fence.inner += 1
        return True
    if (value < fence.low) | (value > fence.high):
        if is_wild(fence, value):
            _note_wild(fence, value)
            return False
        _widen(fence, value)
    fence.at_low += value == fence.low
    fence.at_high += (value == fence.high) & (value != fence.low)
    if (fence.low < value) & (value < fence.high):
        _note_inner(fence, value, 1.0)
    return True


@inlined
def is_review_due(seen: int) -> bool:
    return seen % _REVIEW_EVERY == 0 or (seen >= _FIRST_REVIEW and seen & (seen - 1) == 0)


@helper
def review(fences: Fences, seen: int, same_units: bool, may_narrow: bool) -> bool:
    """Move the fences to where the latest values say they belong. Returns whether any range was narrowed.

    With `same_units`, a value is wild only if it is also far by the measure of the widest feature, and
    a lasting change widens the range. Without, it replaces the range.
    """
    inner_width = width = 0.0
    has_narrowed = False
    for fence in fences:
        if same_units:
            inner_width = max(inner_width, fence.inner_high - fence.inner_low)
    for fence in fences:
        fence.has_moved = may_narrow and _narrow(fence, inner_width)
        has_narrowed |= fence.has_moved != 0
        _follow_wild(fence, min(seen // 2, _REVIEW_EVERY), same_units)
        fence.inner = fence.at_low = fence.at_high = fence.wild = 0
        fence.inner_low, fence.inner_high = inf, -inf
        if same_units and _is_trusted(fence, may_narrow):
            width = max(width, fence.high - fence.low)
    for fence in fences:
        is_known = fence.low <= fence.high and (width > 0 or _is_trusted(fence, may_narrow))
        fence.margin = REACH * width if is_known else inf
    return has_narrowed


@inlined
def _is_trusted(fence: Any, may_narrow: bool) -> bool:
    has_evidence = fence.evidence + fence.quiet >= _EVIDENCE or not may_narrow
    return bool(has_evidence and fence.high - fence.low > _NO_WIDTH)


@inlined
def _distance(value: float, low: float, high: float) -> float:
    return max(low - value, value - high)


@inlined
def _is_beyond(value: float, low: float, high: float, least_width: float, reach: float) -> bool:
    width = max(high - low, least_width)
    return low <= high and width > _NO_WIDTH and _distance(value, low, high) > reach * width


@helper
def _widen(fence: Any, value: float) -> None:
    """The old end's values become inner ones, unless it is the other end too."""
    if value < fence.low:
        if fence.low == fence.high:
            fence.at_high = fence.at_low
        else:
            _note_inner(fence, fence.low, fence.at_low)
        fence.low, fence.at_low = value, 0
    if value > fence.high:
        _note_inner(fence, fence.high, fence.at_high)
        fence.high, fence.at_high = value, 0


@inlined
def _note_inner(fence: Any, value: float, count: float) -> None:
    if count:
        fence.inner += count
        fence.inner_low, fence.inner_high = min(fence.inner_low, value), max(fence.inner_high, value)


@helper
def _note_wild(fence: Any, value: float) -> None:
    fence.wild += 1
    distance = _distance(value, fence.low, fence.high)
    if 0 < abs(value - fence.nearest) < distance:
        fence.is_varied = True
    if distance < _distance(fence.nearest, fence.low, fence.high):
        fence.nearest = value


@helper
def _narrow(fence: Any, least_width: float) -> bool:
    """Drop an end of the range once most values have stayed far from it."""
    values = fence.inner + fence.at_low + fence.at_high
    low, high = fence.inner_low, fence.inner_high
    ends = ((fence.low, fence.at_low), (fence.high, fence.at_high))
    for end, count in ends:
        if count > _COMMON * values:
            low, high = min(low, end), max(high, end)
    for end, count in ends:  # an end that recurs is ordinary too, unless it is as far out as a sentinel
        if count and not _is_beyond(end, low, high, least_width, REACH * REACH):
            low, high = min(low, end), max(high, end)
    low, high = min(low, fence.quiet_low), max(high, fence.quiet_high)
    fence.quiet += values if least_width else values - max(fence.at_low, fence.at_high)
    is_quiet = is_far = False
    for end, _ in ends:
        is_quiet |= _is_beyond(end, low, high, least_width, REACH)
        is_far |= _is_beyond(end, low, high, least_width, REACH * REACH)
    needed = min(max(fence.past, _EVIDENCE), _ENOUGH_IF_FAR if is_far else _ENOUGH)
    narrows = is_quiet and fence.quiet > needed
    if narrows:
        fence.low, fence.high, fence.evidence, fence.past = low, high, 0, 0
    if narrows or not is_quiet:
        fence.past += max(fence.quiet, values) if fence.quiet else 0
        fence.evidence, fence.quiet, low, high = fence.evidence + fence.quiet, 0, inf, -inf
    fence.quiet_low, fence.quiet_high = low, high
    return bool(narrows)


@helper
def _follow_wild(fence: Any, rows: int, same_units: bool) -> None:
    """Extend the range to wild values that persist, unless they are one rare, distant sentinel value."""
    fence.streak += rows if fence.wild else -rows / 4
    fence.streak_wild += fence.wild
    fence.streak_values += rows if same_units else fence.wild + fence.inner + fence.at_low + fence.at_high
    if 0 < fence.streak <= LASTING:
        return
    if fence.streak > 0:
        share = fence.streak_wild / fence.streak_values
        is_far_out = _is_beyond(fence.nearest, fence.low, fence.high, fence.margin / REACH, REACH * REACH)
        if not same_units and share > 0.5:
            fence.low = fence.high = fence.nearest
            fence.evidence = fence.past = fence.quiet = 0
            fence.quiet_low, fence.quiet_high, fence.has_moved = inf, -inf, True
        elif fence.is_varied or share > _COMMON or not is_far_out:
            _widen(fence, fence.nearest)
    fence.streak = fence.streak_wild = fence.streak_values = fence.is_varied = 0
    fence.nearest = inf
