"""From the bytes of Kafka records to typed columns, and back."""

from sketchwood.schemas.records.decoder import Decoder
from sketchwood.schemas.records.encoder import Encoder

__all__ = ["Decoder", "Encoder"]
