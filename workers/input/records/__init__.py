"""From the bytes of Kafka records to typed columns, and back."""

from sketchwood.workers.input.records.decoder import Decoder
from sketchwood.workers.input.records.encoder import Encoder

__all__ = ["Decoder", "Encoder"]
