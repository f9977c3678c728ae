"""The decorators that compile this package's kernels, and the steps that kernels are made of.

In compiled code a Python float is a float64, and turns any scalar arithmetic that it joins into
float64. That is why kernels wrap many numbers in `float32`.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

from scene_search.support.identity import code_of
from scene_search.support.jit import compiled

# LLVM may fuse multiplies with adds, ignore the sign of zero and divide by reciprocals. NaN and
# infinity keep their meaning, and sums keep their order.
FAST_MATH = ("contract", "nsz", "arcp")

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": set(FAST_MATH)}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and may not allocate.

    Numba's cache notices a change only to a kernel's own file, but kernels take in steps, layouts
    and constants from other files. So the name under which one is cached includes a digest of the
    whole package, and any edit to `nerf` compiles the kernels afresh.
    """
    function.__qualname__ += f"_{code_of('nerf')[:8]}"
    return compiled(nogil=True, **_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is inlined, so a call costs nothing."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
