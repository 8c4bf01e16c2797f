"""Raw pointers for kernels. Unlike array views they count no references, and loops over them
need no test for negative indices, so they vectorise."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _pointer(typing_context: Any, address: Any, element: Any) -> Any:
    """`pointer(address, np.float64)`, inside a kernel."""
    result = types.CPointer(element.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, element), generate


pointer: Any = intrinsic(_pointer)
