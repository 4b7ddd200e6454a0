"""Matches rows with their labels, one event at a time, and says what the learner does in which order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Hashes, Ints, Mask
from sketchwood.algorithms.core.kernels import helper, inlined, kernel, wide
from sketchwood.schemas.joins import NO_TIME

OPEN, LABELLED, TOO_LATE, GONE = range(4)  # an entry's state. A waiting label is OPEN or GONE
BASE, FIRST, END = range(3)  # indexes into `Waiters.span`
# Indexes into the counters, which the times of the latest rows follow.
CLOCK, BEGAN, ROWS, LABELS, HELD, EXPIRED, UNMATCHED, WITHOUT_ID, RECENT_TIMES = range(9)
VOTERS = 15  # most of this many rows must agree before the clock jumps
NO_ID, NO_ENTRY = 0, -1


class Waiters(NamedTuple):
    """Rows, or labels, in order of arrival. The open ones are also in hash chains, from the newest."""

    span: Ints  # the number of the entry at position 0, and the positions of the oldest and past the newest
    ids: Hashes
    since: Ints
    labels: Ints  # for rows, the same memory as `ids`: a row that has its label needs its id no more
    states: NDArray[np.uint8]
    is_changed: Mask
    links: NDArray[np.int32]
    buckets: NDArray[np.int32]


class JoinEvents(NamedTuple):
    is_label: Mask
    ids: Hashes  # NO_ID also for a label with no value
    times: Ints
    labels: Ints


class JoinRules(NamedTuple):
    wait: int
    in_order: bool
    has_default: bool
    default: int
    on_one_clock: bool  # whether a label's time can be compared with its row's


class Steps(NamedTuple):
    filled: Ints  # one element: how many there are
    numbers: Ints  # of the rows
    is_learned: Mask  # or else predicted
    labels: Ints


@kernel
def advance(
    rows: Waiters, labels: Waiters, counters: Ints, events: JoinEvents, rules: JoinRules, steps: Steps
) -> int:
    """Returns how many events were taken before the steps were full."""
    taken = 0
    while _has_room(steps):
        if _retire_row(rows, counters, rules, steps) or _retire_label(labels, counters, rules):
            continue
        if taken == len(events.ids):
            break
        key, time = events.ids[taken], events.times[taken]
        if events.is_label[taken]:
            _take_label(rows, labels, counters, rules, steps, key, time, events.labels[taken])
        else:
            _tick(counters, rules, rows.span[BASE] + rows.span[END], time)
            _take_row(rows, labels, counters, rules, steps, key, time)
        taken += 1
    return taken


@kernel
def link_all(waiters: Waiters) -> None:
    for at in range(waiters.span[FIRST], waiters.span[END]):
        if waiters.states[at] == OPEN:
            _link(waiters, at)


@inlined
def _has_room(steps: Steps) -> bool:
    return bool(steps.filled[0] + 2 <= len(steps.numbers))


@inlined
def _tick(counters: Ints, rules: JoinRules, number: int, time: int) -> None:
    """A small step moves the clock at once. A jump waits for the median of the latest rows."""
    counters[RECENT_TIMES + number % VOTERS] = time
    small_step = rules.wait // 10
    if time > counters[CLOCK] + small_step:
        counters[CLOCK] = max(counters[CLOCK], _median_time(counters))
        if counters[BEGAN] == NO_TIME:
            counters[BEGAN] = counters[CLOCK]
    if time <= counters[CLOCK] + small_step:
        counters[CLOCK] = max(counters[CLOCK], time)


@helper
def _median_time(counters: Ints) -> int:
    median = NO_TIME
    for candidate in range(RECENT_TIMES, RECENT_TIMES + VOTERS):
        as_late = 0
        for other in range(RECENT_TIMES, RECENT_TIMES + VOTERS):
            as_late += counters[other] >= counters[candidate]
        if as_late > VOTERS // 2:
            median = max(median, counters[candidate])
    return median


@inlined
def _take_row(
    rows: Waiters, labels: Waiters, counters: Ints, rules: JoinRules, steps: Steps, key: np.uint64, time: int
) -> None:
    at = _append(rows, key, max(time, counters[CLOCK]))
    _emit(steps, rows.span[BASE] + at, False, 0)
    if key == NO_ID:
        rows.states[at] = GONE
        counters[WITHOUT_ID] += 1
        return
    counters[ROWS] += 1
    found = _unlink_next(labels, key)
    if found == NO_ENTRY:
        _link(rows, at)
    elif _give(rows, at, counters, rules, steps, labels.since[found], labels.labels[found]):
        _mark(labels, found, GONE)
        counters[LABELS] -= 1
    else:
        _link(labels, found)


@inlined
def _take_label(
    rows: Waiters,
    labels: Waiters,
    counters: Ints,
    rules: JoinRules,
    steps: Steps,
    key: np.uint64,
    time: int,
    label: int,
) -> None:
    if key == NO_ID:
        counters[UNMATCHED] += 1
        return
    is_used, at = False, _unlink_next(rows, key)
    while at != NO_ENTRY:
        is_used |= _give(rows, at, counters, rules, steps, time, label)
        at = _unlink_next(rows, key)
    if is_used:
        return
    earlier = _unlink_next(labels, key)
    if earlier != NO_ENTRY:
        _link(labels, earlier)
        counters[UNMATCHED] += 1
    else:
        at = _append(labels, key, max(time, counters[CLOCK]))
        labels.labels[at] = label
        _link(labels, at)
        counters[LABELS] += 1


@inlined
def _give(
    rows: Waiters, at: int, counters: Ints, rules: JoinRules, steps: Steps, time: int, label: int
) -> bool:
    """Whether the label has come in time for the row."""
    if rules.on_one_clock and rows.since[at] != NO_TIME and time > rows.since[at] + rules.wait:
        _mark(rows, at, TOO_LATE)
        return False
    if rules.in_order or not _has_room(steps):
        _mark(rows, at, LABELLED)
        rows.labels[at] = label
        counters[HELD] += 1
    else:
        _mark(rows, at, GONE)
        counters[ROWS] -= 1
        _emit(steps, rows.span[BASE] + at, True, label)
    return True


@inlined
def _retire_row(rows: Waiters, counters: Ints, rules: JoinRules, steps: Steps) -> bool:
    at = rows.span[FIRST]
    if at == rows.span[END] or (rows.states[at] == OPEN and not _has_expired(rows, counters, rules)):
        return False
    state = rows.states[at]
    if state == LABELLED:
        counters[HELD] -= 1
        _emit(steps, rows.span[BASE] + at, True, rows.labels[at])
    elif state != GONE:
        counters[EXPIRED] += 1
        if rules.has_default:
            _emit(steps, rows.span[BASE] + at, True, rules.default)
    counters[ROWS] -= state != GONE
    rows.span[FIRST] += 1
    return True


@inlined
def _retire_label(labels: Waiters, counters: Ints, rules: JoinRules) -> bool:
    at = labels.span[FIRST]
    if at == labels.span[END] or (labels.states[at] == OPEN and not _has_expired(labels, counters, rules)):
        return False
    counters[LABELS] -= labels.states[at] == OPEN
    counters[UNMATCHED] += labels.states[at] == OPEN
    labels.span[FIRST] += 1
    return True


@inlined
def _has_expired(waiters: Waiters, counters: Ints, rules: JoinRules) -> bool:
    """Of the oldest. One with a stray time goes when most of those behind it are due."""
    first, due = waiters.span[FIRST], 0
    for at in range(first, min(first + VOTERS, waiters.span[END])):
        since = counters[BEGAN] if waiters.since[at] == NO_TIME else waiters.since[at]
        if since + rules.wait < counters[CLOCK]:
            due += VOTERS if at == first else 1
    return due > VOTERS // 2


@inlined
def _emit(steps: Steps, number: int, is_learned: bool, label: int) -> None:
    at = steps.filled[0]
    steps.numbers[at], steps.is_learned[at], steps.labels[at] = number, is_learned, label
    steps.filled[0] += 1


@inlined
def _append(waiters: Waiters, key: np.uint64, since: int) -> int:
    at: int = waiters.span[END]
    waiters.ids[at], waiters.since[at] = key, since
    _mark(waiters, at, OPEN)
    waiters.span[END] += 1
    return at


@inlined
def _mark(waiters: Waiters, at: int, state: int) -> None:
    waiters.states[at], waiters.is_changed[at] = state, True


@inlined
def _bucket(waiters: Waiters, key: np.uint64) -> int:
    return wide(key) & (len(waiters.buckets) - 1)


@inlined
def _link(waiters: Waiters, at: int) -> None:
    """Chains stay in order from the newest, so that the entries which have left are cut off together."""
    bucket, before = _bucket(waiters, waiters.ids[at]), NO_ENTRY
    after = waiters.buckets[bucket]
    while after > at:
        before, after = after, waiters.links[after]
    waiters.links[at] = after
    if before == NO_ENTRY:
        waiters.buckets[bucket] = at
    else:
        waiters.links[before] = at


@inlined
def _unlink_next(waiters: Waiters, key: np.uint64) -> int:
    """Takes the newest open entry with this id out of its chain."""
    bucket, before = _bucket(waiters, key), NO_ENTRY
    at = wide(waiters.buckets[bucket])
    while at >= waiters.span[FIRST]:
        if waiters.ids[at] == key:
            if before == NO_ENTRY:
                waiters.buckets[bucket] = waiters.links[at]
            else:
                waiters.links[before] = waiters.links[at]
            return at
        before, at = at, waiters.links[at]
    return NO_ENTRY
