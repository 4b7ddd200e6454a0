"""Finds the lines in a block of bytes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy import uint64

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.core.hashing import Bytes
from sketchwood.algorithms.core.kernels import instruction, kernel, trailing_zeros

STRIDE = 64
_NEWLINE = 10
_RETURN = 13


@instruction
def _newlines_at(_: Any, data: Any, at: Any) -> Any:
    """A bit for each of 64 bytes that is a newline, from one vector comparison."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        vector = ir.VectorType(ir.IntType(8), STRIDE)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
        newlines = ir.Constant(vector, [_NEWLINE] * STRIDE)
        return builder.bitcast(
            builder.icmp_unsigned("==", builder.load(address, align=1), newlines), ir.IntType(64)
        )

    return types.uint64(data, types.int64), generate


@kernel
def split_lines(data: Bytes, begins: Ints, ends: Ints) -> int:
    """Each line that is not empty, without its LF or CRLF. The length of `data` is a multiple of `STRIDE`."""
    lines = uint64(0)
    begin = np.int64(0)
    for at in range(0, len(data), STRIDE):
        newlines = _newlines_at(data, at)
        while newlines:
            newline = at + np.int64(trailing_zeros(newlines))
            end = newline - (data[uint64(newline - (newline > 0))] == _RETURN)
            begins[lines], ends[lines] = begin, end
            lines += uint64(end > begin)
            begin = newline + 1
            newlines &= newlines - uint64(1)
    return np.int64(lines)  # type: ignore[return-value]
