"""SQL's operators on values that are exact, NULL, or an `Estimate`, whose bounds they carry along."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate

Value = Any
EXACT_INTEGERS = 2**53  # a double holds every integer below this


def settled(estimate: Estimate) -> Value:
    """A plain value if the estimate is exact."""
    return estimate.value if estimate.low == estimate.high else estimate


def bounds_of(value: Value) -> Estimate:
    return value if type(value) is Estimate else Estimate(value, value, value)


def best_guess(value: Value) -> Value:
    return value.value if type(value) is Estimate else value


def whole(estimate: Estimate) -> Value:
    """An integer that was worked out in doubles."""
    value, low, high = estimate
    if value is None:
        return settled(estimate)
    rounding = abs(value) * 1e-12 if abs(value) >= EXACT_INTEGERS else 0
    low = math.floor(low - rounding) if math.isfinite(low) else low
    high = math.ceil(high + rounding) if math.isfinite(high) else high
    return low if low == high else Estimate(round(value), low, high)


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[[Value, Value], Value]:
    def apply(left: Value, right: Value) -> Value:
        if left is None or right is None:
            return None
        if type(left) is not Estimate and type(right) is not Estimate:
            return operation(left, right)
        (a, a_low, a_high), (b, b_low, b_high) = bounds_of(left), bounds_of(right)
        if a is None or b is None:
            return UNKNOWN
        if operation is _quotient and b_low <= 0 <= b_high:
            return UNKNOWN._replace(value=operation(a, b)) if b_low < b_high else None
        corners = [operation(x, y) for x in (a_low, a_high) for y in (b_low, b_high)]
        corners = [corner for corner in corners if corner == corner] or [-math.inf, math.inf]  # drops NaN
        return Estimate(operation(a, b), min(corners), max(corners))

    return apply


def _quotient(left: Any, right: Any) -> Any:
    return left / right if right else None


add = _arithmetic(operator.add)
subtract = _arithmetic(operator.sub)
multiply = _arithmetic(operator.mul)
divide = _arithmetic(_quotient)


def rising(function: Callable[[Any], Any], value: Value) -> Value:
    """Apply a non-decreasing function to a value and its bounds."""
    if type(value) is not Estimate:
        return None if value is None else function(value)
    return Estimate(*(part if part in (None, math.inf, -math.inf) else function(part) for part in value))


def absolute(value: Value) -> Value:
    if type(value) is not Estimate:
        return None if value is None else abs(value)
    guess, low, high = value
    return Estimate(guess and abs(guess), max(low, -high, 0), max(-low, high))


def compare(operation: Callable[[Any, Any], bool], left: Value, right: Value) -> Value:
    if left is None or right is None:
        return None
    if type(left) is not Estimate and type(right) is not Estimate:
        return operation(left, right)
    (a, a_low, a_high), (b, b_low, b_high) = bounds_of(left), bounds_of(right)
    if a is None or b is None:
        return Estimate(None, False, True)
    if isinstance(a, str) and not all(isinstance(end, str) for end in (a_low, a_high, b_low, b_high)):
        return Estimate(operation(a, b), False, True)
    apart = a_high < b_low or b_high < a_low
    ordered = operation not in (operator.eq, operator.ne)
    if apart or (ordered and operation(a_low, b_high) == operation(a_high, b_low)):
        return operation(a, b)
    return Estimate(operation(a, b), False, True)


def negate(truth: Value) -> Value:
    if type(truth) is Estimate:
        return Estimate(negate(truth.value), False, True)
    return None if truth is None else not truth


def either(truths: Iterable[Value], decisive: bool = True) -> Value:
    """OR, or with `decisive` false, AND."""
    result: Value = not decisive
    doubtful = []
    for truth in truths:
        if type(truth) is Estimate:
            doubtful.append(truth.value)
        elif truth is None:
            result = None
        elif truth == decisive:
            return decisive
    return Estimate(either([result, *doubtful], decisive), False, True) if doubtful else result


def is_null(value: Value) -> Value:
    """Always uncertain for an estimate, since an aggregate of no rows is NULL."""
    return Estimate(value.value is None, False, True) if type(value) is Estimate else value is None
