from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.algorithms.online.ski_rental import ACTIONS, UNDECIDED, SkiRental
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.workers.models.keying import Keying, compare_partitions, keying_warnings
from sketchwood.workers.models.kind import Kind, Learner
from sketchwood.workers.models.numeric import NumericFeatures
from sketchwood.workers.models.parameters import build

_LISTED_KEYS = 20
_TOTALS = ("seen", "cost", "best_cost", "always_rent_cost", "bought", "out_of_range")
_LEARNER, _SNAPSHOT, _GLOBAL = ("ski_rental learner", 1), ("ski_rental snapshot", 1), ("ski_rental model", 1)


@dataclass
class SkiRentalLearner(Learner):
    features: NumericFeatures
    has_output: bool
    model: SkiRental
    keying: Keying
    out_of_range: int = 0

    def learn(self, batch: Batch) -> pa.RecordBatch | None:
        rents, out_of_range = self.features.read(batch.columns)
        self.out_of_range += out_of_range
        slots, columns = self.keying.follow(batch)
        actions, costs, best_costs = self.model.learn_slots(rents.ravel(), slots)
        if not self.has_output:
            return None
        undecided = actions == UNDECIDED
        decisions = {
            "action": pa.array(ACTIONS).take(pa.array(actions, mask=undecided)),
            "cost": pa.array(costs, mask=undecided),
            "best_cost": pa.array(best_costs, mask=undecided),
        }
        return pa.record_batch(decisions | columns)

    def to_bytes(self) -> bytes:
        state = {"model": self.model.to_bytes(), "keying": self.keying.state()}
        return pack(*_LEARNER, state | {"out_of_range": self.out_of_range})

    def snapshot(self) -> bytes:
        model, (paid, demand, owned) = self.model, self.model.accounts
        totals = (model.seen, model.cost, model.best_cost, demand.sum(), owned.sum(), self.out_of_range)
        busiest = (
            np.argpartition(-demand, _LISTED_KEYS)[:_LISTED_KEYS]
            if len(demand) > _LISTED_KEYS
            else range(len(demand))
        )
        listed = [
            {
                "key": model.keys.names[slot],
                "owned": owned[slot],
                "cost": paid[slot],
                "best_cost": min(demand[slot], model.price),
                "always_rent_cost": demand[slot],
            }
            for slot in busiest
        ]
        state = dict(zip(_TOTALS, totals, strict=True))
        return pack(*_SNAPSHOT, state | {"busiest": listed, "keying": self.keying.snapshot()})


class SkiRentalKind(Kind):
    examples = ('features = ["a"]\nkey = "who"\nprice = 50',)

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        self._features = NumericFeatures(definition, keyed=True, most=1, low=0)
        self._blank = build(SkiRental, definition)

    def start(self) -> Learner:
        return self._learner(build(SkiRental, self.definition), None, 0)

    def restore(self, state: bytes) -> Learner:
        stored = unpack(*_LEARNER, state)
        return self._learner(SkiRental.from_bytes(stored["model"]), stored["keying"], stored["out_of_range"])

    def combine(self, snapshots: Mapping[int, bytes]) -> bytes:
        parts = [unpack(*_SNAPSHOT, snapshots[partition]) for partition in sorted(snapshots)]
        listed = [account for part in parts for account in part["busiest"]]
        state = {name: sum(part[name] for part in parts) for name in _TOTALS} | {
            "busiest": sorted(listed, key=lambda account: -account["always_rent_cost"])[:_LISTED_KEYS],
            "keying": compare_partitions([part["keying"] for part in parts]),
        }
        return pack(*_GLOBAL, state)

    def describe(self, model: bytes) -> dict[str, Any]:
        state: dict[str, Any] = unpack(*_GLOBAL, model)
        warnings = keying_warnings(state["keying"], self.definition.model)
        warnings += self._features.warnings(state.pop("out_of_range"))
        ratio = state["cost"] / state["best_cost"] if state["best_cost"] else 1.0
        settings = {"price": self._blank.price, "randomized": self._blank.randomized}
        return state | settings | {"ratio": ratio, "warnings": warnings}

    def _learner(self, model: SkiRental, keying: Mapping[str, Any] | None, out_of_range: int) -> Learner:
        settings = self.definition.model
        follower = Keying(settings.key, model.keys, keying)
        return SkiRentalLearner(self._features, settings.output is not None, model, follower, out_of_range)
