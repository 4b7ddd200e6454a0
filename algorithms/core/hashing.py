"""MurmurHash3 (x64, 128 bits) with the seed of Apache DataSketches, a column at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy import int64, uint64
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import expanded, inlined, instruction, kernel

Bytes = NDArray[np.uint8]

_SEED = uint64(9001)
_C1 = uint64(0x87C37B91114253D5)
_C2 = uint64(0x4CF5AD432745937F)
_LOW_BYTES = np.array([(1 << 8 * min(max(count, 0), 8)) - 1 for count in range(-8, 16)], np.uint64)


@instruction
def word_at(_: Any, data: Any, at: Any) -> Any:
    """Eight bytes from any position, in one load. The caller checks that they are there."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.int64), generate


@inlined
def _rotate(word: uint64, bits: int) -> uint64:
    return (word << uint64(bits)) | (word >> uint64(64 - bits))


@inlined
def _avalanche(word: uint64) -> uint64:
    word = (word ^ (word >> uint64(33))) * uint64(0xFF51AFD7ED558CCD)
    word = (word ^ (word >> uint64(33))) * uint64(0xC4CEB9FE1A85EC53)
    return word ^ (word >> uint64(33))


@expanded
def murmur(data: Bytes, begin: int, end: int) -> tuple[uint64, uint64]:
    first = second = _SEED
    at = begin
    while end - at >= 16:
        first ^= _rotate(word_at(data, at) * _C1, 31) * _C2
        first = (_rotate(first, 27) + second) * uint64(5) + uint64(0x52DCE729)
        second ^= _rotate(word_at(data, at + 8) * _C2, 33) * _C1
        second = (_rotate(second, 31) + first) * uint64(5) + uint64(0x38495AB5)
        at += 16
    if at + 16 <= len(data):
        low = word_at(data, at) & _LOW_BYTES[uint64(end - at + 8)]
        high = word_at(data, at + 8) & _LOW_BYTES[uint64(end - at)]
    else:
        low = high = uint64(0)
        for position in range(end - 1, at - 1, -1):
            high = (high << uint64(8)) | (low >> uint64(56))
            low = (low << uint64(8)) | uint64(data[position])
    return _finish(first, second, low, high, end - begin)


@inlined
def _finish(first: uint64, second: uint64, low: uint64, high: uint64, length: int) -> tuple[uint64, uint64]:
    first ^= (_rotate(low * _C1, 31) * _C2) ^ uint64(length)
    second ^= (_rotate(high * _C2, 33) * _C1) ^ uint64(length)
    first += second
    second = _avalanche(second + first)
    first = _avalanche(first) + second
    return first, second + first


@kernel
def hash_spans(data: Bytes, begins: NDArray[int64], ends: NDArray[int64], hashes: NDArray[uint64]) -> None:
    for row in range(len(hashes)):
        first, _ = murmur(data, begins[row], ends[row])
        hashes[row] = first >> uint64(1) if ends[row] > begins[row] else uint64(0)
