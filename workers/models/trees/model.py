from typing import Any

import pyarrow as pa

from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.algorithms.trees import CVFDT, VFDT, TreeEnsemble
from sketchwood.algorithms.trees.reading import rules_of
from sketchwood.algorithms.trees.tree import StreamTree
from sketchwood.workers.models.classifier import ClassifierKind

_SHOWN_LEAVES = 12


class TreeKind(ClassifierKind):
    gives_reasons = True

    def freeze(self, model: StreamTree) -> bytes:
        return model.snapshot()

    def merge(self, frozen: list[bytes]) -> bytes:
        return pack("tree snapshots", 1, frozen)

    def thaw(self, merged: bytes) -> TreeEnsemble:
        return TreeEnsemble(unpack("tree snapshots", 1, merged))

    def details(self, thawed: TreeEnsemble) -> dict[str, Any]:
        """A tree for each of the description's `partitions`, in the same order."""
        roots = [tree.to_dict(_SHOWN_LEAVES) for tree in thawed.trees]
        return {
            "importance": [
                {"feature": name, "share": share} for name, share in thawed.feature_importances.items()
            ],
            "trees": [
                {"nodes": tree.n_nodes, "root": root, "rules": list(rules_of(root))}
                for tree, root in zip(thawed.trees, roots, strict=True)
            ],
        }

    def drift_events(self, model: StreamTree) -> list[dict[str, Any]]:
        return list(model.drift_events)

    def explain(self, model: bytes, columns: pa.RecordBatch) -> list[dict[str, Any]]:
        decision, loaded = ("prediction", "probabilities"), self.loaded(model)
        if (inherited := loaded.inherited) and loaded.share > 0.5 and inherited.kind.gives_reasons:
            return inherited.kind.explain(inherited.model, columns)
        explanations = map(loaded.model.explain, columns.select(self.features).to_pylist())
        return [{key: value for key, value in each.items() if key not in decision} for each in explanations]


class CvfdtKind(TreeKind):
    algorithm = CVFDT


class VfdtKind(TreeKind):
    algorithm = VFDT
