from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.algorithms.online.kmeans import OnlineKMeans
from sketchwood.algorithms.online.kmeans_kernels import nearest_centers
from sketchwood.algorithms.online.weighted_kmeans import groups_of, weighted_kmeans
from sketchwood.algorithms.privacy import FEWEST_ROWS
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.models.numeric import ScaledKind, ScaledLearner, inherited_by, pooled_reader

_MOST_K = 500  # the aggregator clusters again at every snapshot
_SNAPSHOT, _GLOBAL = ("kmeans snapshot", 1), ("kmeans model", 1)


class KMeansLearner(ScaledLearner[OnlineKMeans]):
    def learn(self, batch: Batch) -> pa.RecordBatch:
        clusters, distances = self.model.learn_measure_many(self.read(batch))
        return pa.record_batch({"cluster": clusters, "distance": distances})

    def snapshot(self) -> bytes:
        """Means of clusters, because the centres are raw rows. A small cluster is pooled with others."""
        model = self.model
        means, sizes = np.where(model.reader.has_enough, model.means, 0), model.sizes
        groups, totals, sums = sizes[:0], sizes[:0], means[:0]
        if sizes.sum() >= FEWEST_ROWS:
            groups = groups_of(means, sizes, FEWEST_ROWS)
            totals = np.bincount(groups, sizes).astype(np.int64)
            sums = np.zeros((len(totals), means.shape[1]))
            np.add.at(sums, groups, means * sizes[:, None])
        state = {
            "means": sums / totals[:, None],
            "sizes": totals,
            "groups": groups,
            "cost": model.cost if len(groups) else 0.0,
            "seen": model.seen,
            "left_out": model.screen.left_out,
            "full": model.is_full,
            "reader": model.reader.snapshot(),
            **self.shared_state(),
        }
        return pack(*_SNAPSHOT, state)


class KMeansKind(ScaledKind[OnlineKMeans]):
    algorithm, learner, stored_as = OnlineKMeans, KMeansLearner, ("kmeans learner", 1)
    examples = ('features = ["a", "b"]\nk = 3',)

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        if self._blank.k > _MOST_K:
            raise SketchwoodError(f"{definition}.k: at most {_MOST_K} in a pipeline, not {self._blank.k}.")

    def combine(self, snapshots: Mapping[int, bytes]) -> bytes:
        every = {partition: self._snapshot(snapshots[partition]) for partition in sorted(snapshots)}
        parts = {partition: part for partition, part in every.items() if len(part["sizes"])}
        centers, sizes = np.empty((0, len(self.features.names))), np.empty(0, np.int64)
        earlier = [unpack(*_GLOBAL, model) for model in inherited_by(every.values())]
        used = [*(state | {"means": state["centers"]} for state in earlier), *parts.values()]
        if used:
            means, weights = (np.concatenate([part[name] for part in used]) for name in ("means", "sizes"))
            centers = weighted_kmeans(means, weights.astype(np.float64), self._blank.k)
            sizes = np.bincount(nearest_centers(centers, means)[0], weights, len(centers)).astype(np.int64)
            largest_first = np.argsort(-sizes, kind="stable")
            centers, sizes = centers[largest_first], sizes[largest_first]
        state = {
            "centers": centers,
            "sizes": sizes,
            "owners": {
                partition: nearest_centers(centers, part["means"])[0][part["groups"]]
                for partition, part in parts.items()
            },
            "cost": sum(part["cost"] for part in parts.values()),
            "full": [partition for partition, part in parts.items() if part["full"]],
            **{
                name: sum(part[name] for part in every.values())
                for name in ("seen", "left_out", "out_of_range")
            },
            "reader": pooled_reader(part["reader"] for part in used),
        }
        return pack(*_GLOBAL, state)

    def describe(self, model: bytes) -> dict[str, Any]:
        state = unpack(*_GLOBAL, model)
        limit = self._blank.max_centers
        full = state.get("full", [name for name, owners in state["owners"].items() if len(owners) == limit])
        return {
            "seen": state.get("seen", int(state["sizes"].sum())),
            "k": self._blank.k,
            "features": self.features.names,
            "centers": (state["centers"] * self.features.scale).tolist(),
            "sizes": state["sizes"].tolist(),
            "cost": state["cost"],
            "partitions": {
                str(partition): {"global_centers": owners.tolist(), "full": partition in full}
                for partition, owners in state["owners"].items()
            },
            "warnings": self.warnings(state),
        }

    def predict(self, model: bytes, columns: pa.RecordBatch) -> pa.RecordBatch:
        state = unpack(*_GLOBAL, model)
        rows = self.features.read_to_score(columns, state["reader"])
        centers, costs = nearest_centers(state["centers"], rows)
        return pa.record_batch({"prediction": centers, "distance": np.sqrt(costs)})

    def _snapshot(self, data: bytes) -> dict[str, Any]:
        """Fills in the keys that a snapshot of the first release lacks."""
        part: dict[str, Any] = unpack(*_SNAPSHOT, data)
        count, seen = len(part["sizes"]), int(part["sizes"].sum())
        return {
            "groups": np.arange(count),
            "seen": seen,
            "left_out": 0,
            "full": count == self._blank.max_centers,
        } | part
