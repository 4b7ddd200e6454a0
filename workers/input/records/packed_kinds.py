"""The kinds of value that `packed` and its kernels tell apart. Those from TEXT on have a length."""

MISSING, FLOAT, FLOAT32, INTEGER, BOOLEAN, TEXT, BYTES, OTHER = range(8)
