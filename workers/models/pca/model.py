from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.fences import are_outsized
from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.algorithms.online.frequent_directions import MatrixSketch, merge
from sketchwood.algorithms.online.pca import OnlinePCA
from sketchwood.algorithms.online.pca_kernels import project
from sketchwood.algorithms.privacy import FEWEST_ROWS
from sketchwood.schemas.batch import Batch
from sketchwood.workers.models.numeric import (
    ScaledKind,
    ScaledLearner,
    inherited_by,
    list_column,
    pooled_reader,
)

_SNAPSHOT, _GLOBAL = ("pca snapshot", 1), ("pca model", 1)


class PcaLearner(ScaledLearner[OnlinePCA]):
    def learn(self, batch: Batch) -> pa.RecordBatch | None:
        projection = self.model.learn_project_many(self.read(batch))
        if self.kind.definition.model.output is None:
            return None
        # Rows are not padded to one length, because the padding would depend on the batching.
        coordinates = list_column(projection.coordinates, projection.lengths)
        return pa.record_batch(
            {"coordinates": coordinates, "residual": projection.residuals, "anomaly": projection.anomalies}
        )

    def snapshot(self) -> bytes:
        model = self.model
        # The sketch of a few rows is a rotation of them, and would reveal their values.
        has_enough = model.learned >= FEWEST_ROWS
        rows, error = model.sketch if has_enough else MatrixSketch(model.directions[:0], 0.0)
        sketch = MatrixSketch(np.where(model.reader.has_enough, rows, 0), error)
        energy = max(model.energy - float(np.sum((rows - sketch.rows) ** 2)), 0.0) if has_enough else 0.0
        delta = model.delta if has_enough or not model.k else 0.0
        state = {
            "sketch": sketch._asdict(),
            "progress": {"seen": model.seen, "directions": len(model.directions), "delta": delta},
            "energy": energy,
            "reader": model.reader.snapshot(),
            "left_out": model.screen.left_out,
            **self.shared_state(),
        }
        return pack(*_SNAPSHOT, state)


class PcaKind(ScaledKind[OnlinePCA]):
    algorithm, learner, stored_as = OnlinePCA, PcaLearner, ("pca learner", 1)
    examples = ('features = ["a", "b", "c"]\nk = 1',)

    def combine(self, snapshots: Mapping[int, bytes]) -> bytes:
        parts = {partition: unpack(*_SNAPSHOT, snapshots[partition]) for partition in sorted(snapshots)}
        sketches = [MatrixSketch(np.empty((0, len(self.features.names))), 0.0)]
        used = _without_wild(
            [part for part in parts.values() if part["energy"] or part["reader"]["counts"].any()]
        )
        used += map(_as_snapshot, inherited_by(parts.values()))
        sketches += [MatrixSketch(**part["sketch"]) for part in used]
        merged = merge(sketches, self._blank.sketch_size)
        components = self._blank.components_of(merged)
        state = {
            "components": components,
            "energies": merged.energies[: len(components)],
            "error": merged.error,
            "energy": sum(part["energy"] for part in used),
            "partitions": {partition: part["progress"] for partition, part in parts.items()},
            "out_of_range": sum(part["out_of_range"] for part in parts.values()),
            "left_out": sum(part.get("left_out", 0) for part in parts.values()),
            "reader": pooled_reader(part["reader"] for part in used),
        }
        return pack(*_GLOBAL, state)

    def describe(self, model: bytes) -> dict[str, Any]:
        state = unpack(*_GLOBAL, model)
        # The sketch never overstates an eigenvalue, and understates it by its error at most.
        low, high = (
            np.minimum((state["energies"] + more) / state["energy"], 1) for more in (0, state["error"])
        )
        return {
            "seen": sum(progress["seen"] for progress in state["partitions"].values()),
            "features": self.features.names,
            "components": state["components"].tolist(),
            "explained": low.tolist(),
            "explained_bounds": np.column_stack([low, high]).tolist(),
            "partitions": {str(partition): progress for partition, progress in state["partitions"].items()},
            "warnings": self.warnings(state),
        }

    def predict(self, model: bytes, columns: pa.RecordBatch) -> pa.RecordBatch:
        state = unpack(*_GLOBAL, model)
        rows = self.features.read_to_score(columns, state["reader"])
        coordinates, squares = project(rows, state["components"])
        return pa.record_batch({"coordinates": list_column(coordinates), "anomaly": np.sqrt(squares)})


def _as_snapshot(model: bytes) -> dict[str, Any]:
    """A global model keeps its leading components alone. No other carries more than the last of them."""
    state: dict[str, Any] = unpack(*_GLOBAL, model)
    energies = state["energies"]
    dropped = min([max(0.0, state["energy"] - energies.sum()), *energies[-1:]])
    rows = state["components"] * np.sqrt(energies)[:, None]
    return state | {"sketch": {"rows": rows, "error": state["error"] + dropped}}


def _without_wild(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rows = np.array([part["progress"]["seen"] - part.get("left_out", 0) for part in parts], np.float64)
    lengths = np.sqrt([part["energy"] for part in parts] / rows)
    return [part for part, is_wild in zip(parts, are_outsized(lengths, rows), strict=True) if not is_wild]
