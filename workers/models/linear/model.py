from typing import Any

from sketchwood.algorithms.online.linear import OnlineLinearClassifier
from sketchwood.workers.models.classifier import ClassifierKind


class LinearKind(ClassifierKind):
    algorithm = OnlineLinearClassifier

    def freeze(self, model: OnlineLinearClassifier) -> bytes:
        return model.to_compact_bytes()

    def merge(self, frozen: list[bytes]) -> bytes:
        return self.freeze(OnlineLinearClassifier.average([self.thaw(model) for model in frozen]))

    def thaw(self, merged: bytes) -> OnlineLinearClassifier:
        return OnlineLinearClassifier.from_bytes(merged)

    def resume(self, thawed: OnlineLinearClassifier) -> OnlineLinearClassifier:
        return self.thaw(thawed.to_bytes())

    def details(self, thawed: OnlineLinearClassifier) -> dict[str, Any]:
        return {
            "loss": thawed.loss,
            "weights": [{"class": label, "features": own} for label, own in thawed.weights.items()],
            "hashed_features": thawed.features.text,
        }
