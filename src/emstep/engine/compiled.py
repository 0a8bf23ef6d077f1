"""The climbs' state machine as kernels. Only models that take batches import this, so other fits never load Numba."""

from pathlib import Path
from typing import Any

from numba.extending import overload

from emstep.engine import acceleration, state, stepping
from emstep.engine.values import Array
from emstep.kernels.jit import OPTIONS, kernel


def _copy(out: Array, a: Array) -> None:
    for i in range(len(out)):
        out[i] = a[i]


def _add_scaled(out: Array, a: Array, scale: float, b: Array) -> None:
    for i in range(len(out)):
        out[i] = a[i] + scale * b[i]


def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def _squared_length(a: Array, units: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        scaled = a[i] / units[i]
        total += scaled * scaled
    return total


def _compile_as(function: Any, body: Any) -> None:
    overload(function, jit_options=OPTIONS | {"_nrt": False}, strict=False)(lambda *kinds: body)


for _loop in (_copy, _add_scaled, _dot, _squared_length):
    _compile_as(getattr(acceleration, _loop.__name__[1:]), _loop)
for _module in (stepping, acceleration):
    for _name, _helper in vars(_module).items():
        if _name.startswith("_") and not _name.startswith("__"):
            _compile_as(_helper, _helper)
_compile_as(stepping.check_newton, stepping.check_newton)

_SOURCES = [Path(str(file)) for file in (__file__, acceleration.__file__, state.__file__, stepping.__file__)]
judge = kernel(stepping.judge, _SOURCES)
propose = kernel(acceleration.propose, _SOURCES)
