"""Passes many arrays to a kernel as one pointer.

A named tuple would do the same job, but Numba then unpacks every array at every call. With a tree's thirty
arrays, that takes several times as long as learning a row.
"""

from dataclasses import field, fields
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox
from numba.np.arrayobj import populate_array
from numpy.typing import DTypeLike

_WORD = ir.IntType(64)
_WORDS_AN_ARRAY = 4  # its address, and up to three dimensions


def array(dtype: DTypeLike, *shape: int | str) -> Any:
    """Declares a field of a bundle. A dimension is a number, or the name of a size."""
    return field(metadata={"dtype": np.dtype(dtype), "shape": shape})


class Bundle:
    """The base of a frozen dataclass whose fields are all declared by `array`."""

    _numba_type_: ClassVar["_BundleType"]

    def __post_init__(self) -> None:
        if "_numba_type_" not in vars(type(self)):
            type(self)._numba_type_ = _BundleType(type(self))
        words: list[int] = []
        for declared, given in zip(fields(self), self.arrays(), strict=True):  # type: ignore[arg-type]
            expected = declared.metadata["dtype"], len(declared.metadata["shape"])
            if (given.dtype, given.ndim) != expected or not given.flags.c_contiguous:
                raise TypeError(f"{declared.name} must be a C-contiguous array of {expected}")
            words += (given.ctypes.data, *given.shape, 0, 0)[:_WORDS_AN_ARRAY]
        directory = np.array(words, np.uint64)
        vars(self).update(_directory=directory, _address=directory.ctypes.data)

    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, name) for name in self._numba_type_.members]


class _BundleType(types.Type):
    def __init__(self, bundle: Any) -> None:
        self.members = {
            each.name: types.Array(from_dtype(each.metadata["dtype"]), len(each.metadata["shape"]), "C")
            for each in fields(bundle)
        }
        super().__init__(bundle.__name__)

    @property
    def key(self) -> Any:
        return tuple(self.members.items())


register_model(_BundleType)(models.OpaqueModel)


@unbox(_BundleType)  # type: ignore[untyped-decorator]
def _unbox(_: _BundleType, bundle: Any, unboxing: Any) -> NativeValue:
    address = unboxing.pyapi.object_getattr_string(bundle, "_address")
    pointer = unboxing.pyapi.long_as_voidptr(address)
    unboxing.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Members(AttributeTemplate):
    key = _BundleType

    def generic_resolve(self, bundle: _BundleType, name: str) -> Any:  # type: ignore[override]
        return bundle.members.get(name)


@lower_getattr_generic(_BundleType)  # type: ignore[untyped-decorator]
def _member(context: Any, builder: Any, bundle: _BundleType, pointer: Any, name: str) -> Any:
    kind, first = bundle.members[name], _WORDS_AN_ARRAY * list(bundle.members).index(name)
    directory = builder.bitcast(pointer, _WORD.as_pointer())
    address, *shape = (builder.load(builder.gep(directory, [_WORD(first + i)])) for i in range(1 + kind.ndim))
    for word in (address, *shape):  # so that the optimizer may keep them in registers across stores
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    member = context.make_array(kind)(context, builder)
    populate_array(member, builder.inttoptr(address, member.data.type), shape, strides, strides[-1], None)
    return member._getvalue()
