"""The log of the gamma function and its first two derivatives, compiled, and the M-step that is made of them."""

from math import lgamma, log, sqrt

import numpy as np

from emstep.engine.values import Array
from emstep.kernels.jit import helper, kernel


def log_gammas(x: Array) -> Array:
    """(3, *x.shape): log gamma, digamma and trigamma of positive `x`."""
    out = np.empty((3, x.size))
    _log_gammas(np.ravel(x), out)
    return out.reshape(3, *x.shape)


def gamma_shapes(excess: Array, most: float) -> Array:
    """The shapes a, up to `most`, for which log(a) - digamma(a) = excess: the M-step of a gamma distribution."""
    shapes = np.empty(excess.shape)
    _gamma_shapes(np.ravel(excess), most, shapes.reshape(-1))
    return shapes


def log_rising(counts: Array, columns: Array, sizes: Array) -> Array:
    """(3, k, counts): `log_gammas` of count + size, less those of the size. `sizes` is (k, columns).

    The `counts` of a column stand together, in ascending order.
    """
    out = np.empty((3, len(sizes), len(counts)))
    _log_rising(counts, columns, np.ascontiguousarray(sizes), out)
    return out


@helper
def _digammas(x: float) -> tuple[float, float]:
    """digamma(x) - log(x), and trigamma(x) - 1 / x: by recurrence, and then Abramowitz & Stegun 6.3.18 and 6.4.12."""
    first, second, y = 0.0, 0.0, x
    for _ in range(12):
        if y < 12:
            first, second, y = first - 1 / y, second + 1 / (y * y), y + 1
    if y > x:
        first, second = first + log(y / x), second + 1 / y - 1 / x
    s = 1 / (y * y)
    first -= 0.5 / y + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    return first, second + s * (0.5 + (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66)))) / y)


@kernel
def _log_gammas(x: Array, out: Array) -> None:
    for i in range(len(x)):
        first, second = _digammas(x[i])
        out[0, i], out[1, i], out[2, i] = lgamma(x[i]), first + log(x[i]), second + 1 / x[i]


@kernel
def _gamma_shapes(excess: Array, most: float, shapes: Array) -> None:
    """Newton's method in 1 / a, from the approximation of Minka (2002), Estimating a gamma distribution."""
    for i in range(len(excess)):
        s = 0.25 / most if excess[i] < 0.25 / most else excess[i]
        a = (3 - s + sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
        for _ in range(3):
            first, second = _digammas(a)
            a = 1 / (1 / a + (first + s) / (a * a * second))
        shapes[i] = most if a > most else a


@kernel
def _log_rising(counts: Array, columns: Array, sizes: Array, out: Array) -> None:
    for c in range(len(sizes)):
        reached = value = slope = bend = 0.0
        for i in range(len(counts)):
            size = sizes[c, columns[i]]
            if i and columns[i] != columns[i - 1]:
                reached = value = slope = bend = 0.0
            if counts[i] - reached > 16:  # further than it pays to go by the recurrence
                x, (first, second) = counts[i] + size, _digammas(size)
                high = _digammas(x)
                value, slope = lgamma(x) - lgamma(size), high[0] - first + log(x / size)
                bend = high[1] - second + 1 / x - 1 / size
            else:
                product = 1.0
                for step in range(int(counts[i] - reached)):
                    x = size + reached + step
                    product, slope, bend = product * x, slope + 1 / x, bend - 1 / (x * x)
                value += log(product)
            out[0, c, i], out[1, c, i], out[2, c, i], reached = value, slope, bend, counts[i]
