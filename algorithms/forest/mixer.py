"""Turns the members' votes into one prediction, with weights learned from the votes made at the time.

A pool adds up the members' log probabilities, each times a weight, so it can sharpen or soften them as well
as choose among them. Its weights take online Newton steps. One pool has a short memory and one a long, and
they are averaged by their recent likelihood.
"""
# ruff: noqa: RUF009 - `array` makes a dataclass field

from dataclasses import dataclass, replace
from math import log
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.bundle import Bundle, array
from sketchwood.algorithms.core.direct import direct
from sketchwood.algorithms.core.features import Labels
from sketchwood.algorithms.core.kernels import helper, inlined, kernel, wide
from sketchwood.algorithms.core.logistic import softmax
from sketchwood.algorithms.core.weights import relative_weight
from sketchwood.algorithms.trees.arrays import Array

FAST, SLOW = range(2)
POOLS = 2
FRESH, LOST = -1, -2  # in place of a note's number: learn from the votes of now, or from none

_MEMORIES = (300.0, 5000.0)  # rows
_PRIOR = 10.0  # how firmly the weights are held to those that they began with
_STEP_EVERY = 8  # rows
_LEAST_WEIGHT = -0.5
_FLOOR = 1e-5  # added to a member's probabilities, so that none has a veto
_DOUBT = 1e-6  # spread over the classes, so that the first mistakes after a drift have a bounded loss
_TRUST_STEP, _TRUST_FLOOR = 0.02, 1e-4
_STATE = np.dtype([("seen", "i8"), ("mean_log_weight", "f8")])


@dataclass(frozen=True, eq=False)
class Mixer(Bundle):
    state: Array = array(_STATE, 1)
    prior: Array = array(np.float64, "members")
    weights: Array = array(np.float64, POOLS, "members")
    gradients: Array = array(np.float64, POOLS, "members")  # since the last step
    hessians: Array = array(np.float64, POOLS, "members", "members")
    trust: Array = array(np.float64, POOLS)
    scratch: Array = array(np.float64, 2, "members")
    pooled: Array = array(np.float64, POOLS, "classes")
    note: Array = array(np.float32, 1, "classes * (members + POOLS)")

    @classmethod
    def of(cls, prior: NDArray[np.float64]) -> Self:
        size, none = len(prior), np.zeros((1, 0), np.float32)
        learned = np.tile(prior, (POOLS, 1)), np.zeros((POOLS, size)), np.zeros((POOLS, size, size))
        scratch = np.zeros((2, size)), np.zeros((POOLS, 0)), none
        return cls(np.zeros(1, _STATE), prior, *learned, np.full(POOLS, 1 / POOLS), *scratch)

    def grown(self, classes: int) -> Self:
        note = np.zeros((1, classes * (len(self.prior) + POOLS)), np.float32)
        return replace(self, pooled=np.zeros((POOLS, classes)), note=note)

    def published(self) -> dict[str, Any]:
        return {"weights": self.weights, "trust": self.trust}

    def stored(self) -> dict[str, Any]:
        return self.published() | {
            "state": self.state.item(),
            "gradients": self.gradients,
            "hessians": self.hessians,
        }

    def restore(self, stored: dict[str, Any]) -> None:
        for name, learned in stored.items():
            getattr(self, name)[:] = tuple(learned) if name == "state" else learned


class Notes(NamedTuple):
    """A note has, for each class, the members' log probabilities and the pools' plain ones. NaN pads it."""

    book: NDArray[np.float32]
    targets: NDArray[np.int64]  # by row: where its note goes, or a negative number
    origins: NDArray[np.int64]  # by labelled row: the note from when it was predicted, or FRESH or LOST

    def part(self, rows: slice) -> "Notes":
        return Notes(self.book, self.targets[rows], self.origins[rows])


@inlined
def pool_votes(mixer: Mixer, book: NDArray[np.float32], note: int, pool: int, classes: int) -> None:
    members = len(mixer.prior)
    for label in range(classes):
        score = 0.0
        for member in range(members):
            score += mixer.weights[pool, member] * book[note, np.uint64(label * (members + POOLS) + member)]
        mixer.pooled[pool, label] = score
    for label in range(classes, mixer.pooled.shape[1]):
        mixer.pooled[pool, label] = -np.inf
    softmax(mixer.pooled, pool, False)


@helper
def newton_step(mixer: Mixer, pool: int) -> None:
    """A few sweeps of Gauss-Seidel solve for the step."""
    weights, hessians, steps = mixer.weights, mixer.hessians, mixer.scratch
    members, fade = len(mixer.prior), _STEP_EVERY / _MEMORIES[pool]
    for member in range(members):
        steps[0, member] = 0
        mixer.gradients[pool, member] += fade * _PRIOR * (mixer.prior[member] - weights[pool, member])
    for _ in range(4):
        for member in range(members):
            left = mixer.gradients[pool, member] - _PRIOR * steps[0, member]
            for other in range(members):
                left -= hessians[pool, member, other] * steps[0, other]
            step = steps[0, member] + left / (hessians[pool, member, member] + _PRIOR)
            steps[0, member] = max(step, _LEAST_WEIGHT - weights[pool, member])
    for member in range(members):
        weights[pool, member] += steps[0, member]
        mixer.gradients[pool, member] = 0
        for other in range(members):
            hessians[pool, member, other] *= 1 - fade


@helper
def learn_note(mixer: Mixer, book: NDArray[np.float32], note: int, truth: int, weight: float) -> None:
    members, classes, scratch = len(mixer.prior), mixer.pooled.shape[1], mixer.scratch
    stride = members + POOLS
    while classes and book[note, (classes - 1) * stride] != book[note, (classes - 1) * stride]:
        classes -= 1
    if truth >= classes:  # no member could have voted for it
        return
    for pool in range(POOLS):
        pool_votes(mixer, book, note, wide(pool), classes)
        for member in range(members):
            mean = 0.0
            for label in range(classes):
                mean += mixer.pooled[pool, label] * book[note, np.uint64(label * stride + member)]
            scratch[0, member] = mean
            mixer.gradients[pool, member] += weight * (book[note, np.uint64(truth * stride + member)] - mean)
        for label in range(classes):
            # The true class always adds curvature, or one confident mistake would take a huge step.
            share = weight * (0.8 * mixer.pooled[pool, label] + 0.2 * (label == truth))
            if share < 1e-3 * weight and classes > 2:
                continue
            for member in range(members):
                scratch[1, member] = book[note, np.uint64(label * stride + member)] - scratch[0, member]
            for member in range(members):
                for other in range(members):
                    mixer.hessians[pool, member, other] += share * scratch[1, member] * scratch[1, other]
    fast, slow = book[note, truth * stride + members + FAST], book[note, truth * stride + members + SLOW]
    trust = mixer.trust[FAST]
    posterior = trust * (fast + 1e-9) / (trust * fast + (1 - trust) * slow + 1e-9)
    trust += min(_TRUST_STEP * weight, 1.0) * (posterior - trust) + _TRUST_FLOOR * (1 - 2 * trust)
    mixer.trust[FAST], mixer.trust[SLOW] = trust, 1 - trust


@direct
@kernel
def mix_votes(
    mixer: Mixer,
    votes: NDArray[np.float64],
    scores: NDArray[np.float32],
    labels: Labels,
    weights: NDArray[np.float64],
    notes: Notes,
    probabilities: NDArray[np.float64],
) -> None:
    """Predict each row, and then learn it. The last member gives `scores`, and the others `votes`."""
    state, own, members, classes = mixer.state[0], mixer.note, len(mixer.prior), scores.shape[1]
    stride = members + POOLS
    for row in range(len(labels)):
        for label in range(classes):
            mixer.pooled[0, label] = scores[row, label]
        softmax(mixer.pooled, wide(0), False)
        for label in range(classes):
            for member in range(members):
                share = votes[member, row, label] if member < len(votes) else mixer.pooled[0, label]
                own[0, np.uint64(label * stride + member)] = log(np.float32(share + _FLOOR))
            probabilities[row, label] = _DOUBT / classes
        for pool in range(POOLS):
            pool_votes(mixer, own, wide(0), wide(pool), classes)
            for label in range(classes):
                own[0, np.uint64(label * stride + members + pool)] = mixer.pooled[pool, label]
                probabilities[row, label] += (1 - _DOUBT) * mixer.trust[pool] * mixer.pooled[pool, label]
        for index in range(own.shape[1] if notes.targets[row] >= 0 else 0):
            notes.book[notes.targets[row], index] = own[0, index]
        if labels[row] < 0:
            continue
        weight, state.mean_log_weight = relative_weight(weights[row], state.mean_log_weight, state.seen)
        state.seen += 1
        origin = notes.origins[row]
        if origin >= 0 and notes.book[origin, 0] == notes.book[origin, 0]:
            learn_note(mixer, notes.book, origin, wide(labels[row]), weight)
        elif origin != LOST:
            learn_note(mixer, own, wide(0), wide(labels[row]), weight)
        for pool in range(POOLS if state.seen % _STEP_EVERY == 0 else 0):
            newton_step(mixer, wide(pool))
