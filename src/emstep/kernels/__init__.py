"""What compiled code shares: the one JIT wrapper, explicit SIMD lanes and the tile layout."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
