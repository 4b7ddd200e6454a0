"""What a stream does to its rows before they are counted: explode, where, derive and unique."""

# Its modules and these import each other, and only this order works.
import sketchwood.workers.input.records  # noqa: F401
