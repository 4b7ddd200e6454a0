"""From the bytes of Kafka records to typed columns, and back."""

from sketchwood.schemas.records.decoder import Decoder

__all__ = ["Decoder"]
