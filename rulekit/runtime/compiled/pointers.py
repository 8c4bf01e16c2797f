"""Raw pointers for kernels. Unlike array views they count no references, and loops over them
need no test for negative indices, so they vectorise."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from rulekit.kernels import inlined

Intrinsic = tuple[Signature, Callable[..., ir.Value | None]]  # its type, and what writes its code


@inlined
def address_of(array: np.ndarray) -> Any:
    """numba frees an array after its last use, whatever points into it: keep using it."""
    return np.int64(array.ctypes.data)


def _pointer(typing_context: Context, address: types.Type, element: types.NumberClass) -> Intrinsic:
    """`pointer(address, np.float64)`, inside a kernel."""
    result = types.CPointer(element.instance_type)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: list
    ) -> ir.Value:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, element), generate


def _prefetch(typing_context: Context, address: types.Type) -> Intrinsic:
    """Start to fetch the memory at an address into the second-level cache. Any address is safe."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: list
    ) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], shape)
        builder.call(function, [builder.inttoptr(arguments[0], byte), word(0), word(2), word(1)])

    return types.void(types.int64), generate


def _reached(typing_context: Context, address: types.Type, x: types.Float) -> Intrinsic:
    """A bit for each of the two doubles at an address: whether it is at or below `x`."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: list
    ) -> ir.Value:
        (place, number), pair = arguments, ir.VectorType(ir.DoubleType(), 2)
        twice = ir.VectorType(number.type, 2)(None)
        for half in map(ir.IntType(32), range(2)):
            twice = builder.insert_element(twice, number, half)
        ends = builder.load(builder.inttoptr(place, pair.as_pointer()), align=8)
        passed = builder.fcmp_ordered("<=", ends, builder.fpext(twice, pair))
        return builder.zext(builder.bitcast(passed, ir.IntType(2)), ir.IntType(64))

    return types.int64(types.int64, x), generate


pointer: Any = intrinsic(_pointer)
prefetch: Any = intrinsic(_prefetch)
reached: Any = intrinsic(_reached)
