"""A record of the topic `<pipeline>.models`. Its key is the model's name."""

import msgspec

from sketchwood.schemas.stored import StoredFormat


class ModelUpdate(msgspec.Struct):
    name: str
    kind: str
    definition: bytes  # the hash of its settings
    version: int
    model: bytes


UPDATE_FORMAT = StoredFormat[ModelUpdate]("model update", 1, ModelUpdate)
