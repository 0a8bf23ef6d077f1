"""Logarithmic scales for skewed columns, fitted by maximum likelihood (the shifted logarithm of Box & Cox 1964)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array

OFFSETS = 2.0 ** np.arange(0, 10, 0.5)  # times the least allowed; past the last, the scale is as good as straight
NEAR_THE_EDGE = 0.01  # of the rows: a smaller offset than their reach would let the likelihood peak on the first row
NEAR_A_MASS = 0.1  # the same, where many rows lie on the edge, as zeros do


class LogScale(NamedTuple):
    """x becomes `bend` * log(1 + (x - `edge`) / `bend`), which goes on straight beyond `edge`, so any x is allowed.

    `bend` is positive for a long upper tail and negative for a long lower one. Where it equals `edge`, this is log x.
    """

    edge: float
    bend: float

    def forward(self, x: Array) -> Array:
        reach = (x - self.edge) / self.bend
        return self.bend * (np.log1p(np.maximum(reach, 0)) + np.minimum(reach, 0))

    def inverse(self, y: Array) -> Array:
        reach = y / self.bend
        return self.edge + self.bend * (np.expm1(np.clip(reach, 0, 300)) + np.minimum(reach, 0))

    def slope(self, x: Array) -> Array:
        return 1 / (1 + np.maximum((x - self.edge) / self.bend, 0))


Scales = Sequence[LogScale | None]
"""One for each column; None leaves it as it is."""


def fit_log_scale(column: Array, step: float, groups: Array | None = None) -> LogScale | None:
    """The scale on which a column is most nearly normal within its `groups`, if it beats none by BIC.

    `step` is that to which the values are rounded. `groups` are codes from 0.
    """
    present = ~np.isnan(column)
    x, codes = column[present], np.zeros(present.sum(), int) if groups is None else groups[present]
    if len(np.unique(x)) < 3:
        return None
    members = (codes[:, None] == np.unique(codes)).astype(float)
    scales = [LogScale(edge, sign * bend) for sign, edge in ((1, x.min()), (-1, x.max())) for bend in _bends(x, edge)]
    bends = np.array([scale.bend for scale in scales])[:, None]
    logs = np.log1p((x - np.array([scale.edge for scale in scales])[:, None]) / bends)
    values, log_slopes = np.vstack([x - x.min(), bends * logs]), np.vstack([np.zeros(len(x)), -logs])
    residuals = values - (values @ members / members.sum(0)) @ members.T
    variances = (residuals**2).mean(1) + step**2 / 12 * np.exp(2 * log_slopes).mean(1) + 1e-12 * values.var(1)
    log_likelihoods = log_slopes.sum(1) - len(x) / 2 * np.log(variances)
    log_likelihoods[1:] -= np.log(len(x)) / 2
    return [None, *scales][log_likelihoods.argmax()]


def _bends(x: Array, edge: float) -> Array:
    reach = np.abs(x - edge)
    share = NEAR_A_MASS if (reach == 0).sum() > max(1, NEAR_THE_EDGE * len(x)) else max(NEAR_THE_EDGE, 3 / len(x))
    return np.quantile(reach[reach > 0], min(share, 0.5)) * OFFSETS


def on_scales(scales: Scales, values: Array, method: str) -> Array:
    """`LogScale.forward`, `inverse` or `slope` of each column of (n, d) `values`."""
    result = np.ones(values.shape) if method == "slope" else np.array(values, float)
    for j, scale in enumerate(scales):
        if scale is not None:
            result[:, j] = getattr(scale, method)(np.asarray(values[:, j], float))
    return result
