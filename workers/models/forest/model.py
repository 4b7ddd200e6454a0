from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import Outcome
from sketchwood.algorithms.core.storage import unpack
from sketchwood.algorithms.forest import Forest, ForestEnsemble
from sketchwood.algorithms.trees import TreeEnsemble
from sketchwood.workers.models.notes import Late
from sketchwood.workers.models.trees.model import TreeKind


class ForestKind(TreeKind):
    algorithm = Forest

    def thaw(self, merged: bytes) -> ForestEnsemble:
        return ForestEnsemble(unpack("tree snapshots", 1, merged))

    def run(
        self, model: Forest, X: Any, y: Any, w: Any, late: Late | None
    ) -> tuple[Outcome, NDArray[np.float32]]:
        if late is None:
            return super().run(model, X, y, w, late)
        return model.run_late(X, y, w, late.earlier, late.origins, strict=False)

    def details(self, thawed: TreeEnsemble) -> dict[str, Any]:
        """Each of `trees` is a forest's first tree, with the weights of that forest's `members`."""
        details = super().details(thawed)
        for tree, forest in zip(details["trees"], thawed.trees, strict=True):
            tree["members"] = [{"member": name, "weight": weight} for name, weight in forest.weights.items()]
        return details
