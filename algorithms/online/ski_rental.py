"""Rent or buy, for each key, with rent that changes from day to day."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import LARGEST, check_positive, check_whole
from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.randomness import uniform
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.online.keys import NO_SLOT, Key, KeySlots, grown
from sketchwood.algorithms.online.rows import Floats, Integers

ACTIONS = ("rent", "buy", "own")
RENT, BUY, OWN = range(3)
UNDECIDED = -1


class Accounts(NamedTuple):
    """By slot."""

    paid: Floats
    demand: Floats  # all the rent asked, before buying and after
    owned: NDArray[np.bool_]


class Decisions(NamedTuple):
    """By row. The costs are those of the row's key so far."""

    actions: NDArray[np.int8]  # positions in ACTIONS
    costs: Floats
    best_costs: Floats


class Terms(NamedTuple):
    price: float
    seed: int  # negative for the deterministic rule
    hashes: Integers  # of each slot's key


@kernel
def _decide(accounts: Accounts, terms: Terms, rents: Floats, slots: Integers, out: Decisions) -> None:
    price, seed, hashes = terms
    for row in range(len(rents)):
        slot = slots[row]
        if slot == NO_SLOT:
            out.actions[row], out.costs[row], out.best_costs[row] = UNDECIDED, math.nan, math.nan
            continue
        rent = 0.0 if math.isnan(rents[row]) else rents[row]
        accounts.demand[slot] += rent
        if accounts.owned[slot]:
            out.actions[row] = OWN
        else:
            share = 1.0 if seed < 0 else math.log1p(uniform(seed, hashes[slot]) * (math.e - 1))
            buys = accounts.demand[slot] >= share * price
            accounts.owned[slot] = buys
            accounts.paid[slot] += price if buys else rent
            out.actions[row] = BUY if buys else RENT
        out.costs[row], out.best_costs[row] = accounts.paid[slot], min(accounts.demand[slot], price)


class SkiRental(Storable):
    """Rents until the rent would add up to `price`, then buys: at most twice the best cost in hindsight.

    With `randomized`, each key buys at its own random share of the price, drawn from the key and `seed`.
    The expected ratio is then at most e / (e − 1) ≈ 1.582. A missing rent counts as 0.

    >>> skis = SkiRental(price=10)
    >>> skis.learn_many([4, 4, 4, 4]).tolist(), skis.cost, skis.best_cost
    (['rent', 'rent', 'buy', 'own'], 18.0, 10.0)
    """

    def __init__(
        self, price: float, *, randomized: bool = False, max_keys: int = 100_000, seed: int = 0
    ) -> None:
        self.price = check_positive("price", price)
        self.randomized = bool(randomized)
        self.max_keys = check_whole("max_keys", max_keys, 1)
        self.seed = check_whole("seed", seed, 0)
        self.seen = 0
        self.keys = KeySlots(self.max_keys)
        self._accounts = Accounts(np.zeros(0), np.zeros(0), np.zeros(0, np.bool_))

    @property
    def accounts(self) -> Accounts:
        """In the order of `keys.names`."""
        return Accounts._make(column[: len(self.keys)] for column in self._accounts)

    @property
    def cost(self) -> float:
        return float(self.accounts.paid.sum())

    @property
    def best_cost(self) -> float:
        """What someone would have paid who knew all the rents in advance."""
        return float(np.minimum(self.accounts.demand, self.price).sum())

    @property
    def ratio(self) -> float:
        return self.cost / self.best_cost if self.best_cost else 1.0

    def learn_one(self, rent: float | None, key: Key = None) -> str:
        return str(self.learn_many([rent], [key])[0])

    def learn_many(self, rents: Any, keys: Any = None) -> NDArray[np.str_]:
        """Each row's action: "rent", "buy", or "own" once its key has bought."""
        rents = np.array(rents, np.float64)
        if rents.ndim != 1 or (keys is not None and len(keys) != len(rents)):
            raise ValueError("rents must be a sequence of numbers, and keys one of the same length")
        if (wrong := (rents < 0) | (rents > LARGEST)).any():
            raise ValueError(f"a rent must be from 0 to {LARGEST:g}, not {rents[wrong][0]}")
        names = [None] * min(1, len(rents)) if keys is None else np.asarray(keys, object).tolist()
        distinct = set(names)
        if any(name != name for name in distinct):
            raise ValueError("a key is NaN: give every row a key")
        if len(self.keys) + sum(self.keys.find(name) == NO_SLOT for name in distinct) > self.max_keys:
            raise ValueError(f"there would be more than max_keys={self.max_keys} keys")
        slots = self.keys.admit(names)
        actions = self.learn_slots(rents, slots.repeat(len(rents)) if keys is None else slots).actions
        return np.array(ACTIONS)[actions]

    def learn_slots(self, rents: Floats, slots: Integers) -> Decisions:
        """For checked rents, and slots from `keys.admit`. A row with no slot is left undecided."""
        self._accounts = Accounts._make(grown(column, len(self.keys)) for column in self._accounts)
        out = Decisions(np.empty(len(rents), np.int8), np.empty(len(rents)), np.empty(len(rents)))
        terms = Terms(self.price, self.seed if self.randomized else -1, self.keys.hashes)
        _decide(self._accounts, terms, rents, slots, out)
        self.seen += int(np.count_nonzero(slots != NO_SLOT))
        return out

    def _state(self) -> Any:
        return {
            "settings": {name: getattr(self, name) for name in ("price", "randomized", "max_keys", "seed")},
            "seen": self.seen,
            "keys": self.keys.names,
            "accounts": self.accounts._asdict(),
        }

    @classmethod
    def _from_state(cls, state: Any) -> Self:
        model = cls(**state["settings"])
        model.seen, model._accounts = state["seen"], Accounts(**state["accounts"])
        model.keys.admit(state["keys"])
        return model
