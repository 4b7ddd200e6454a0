"""`sketchwood demo`: the whole system on a generated shop."""
