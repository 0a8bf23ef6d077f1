"""Factorisations of many small symmetric matrices at once, where a call to LAPACK would cost more than its work."""

from math import log, nan, sqrt

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.lanes import WIDTH

WIDEST_JACOBI = 32  # columns; beyond this LAPACK's smaller count of operations wins
EIGEN, VARYING_VOLUMES, EQUAL_VOLUMES = 0, 1, 2


def whiten(matrices: Array, floors: Array | None = None, share: float = 0.0) -> tuple[Array, Array, int]:
    """The inverse Cholesky factors of (k, d, d) `matrices`, their log determinants, and how many have none.

    The diagonal is first lowered by `floors` and by a `share` of itself. A matrix that is then not positive definite
    has a log determinant of NaN.
    """
    whiteners, log_determinants = np.zeros(matrices.shape), np.empty(len(matrices))
    floors = np.zeros(matrices.shape[1]) if floors is None else floors
    return whiteners, log_determinants, _whiten(matrices, floors, share, whiteners, log_determinants)


def eigen(matrices: Array) -> tuple[Array, Array]:
    """(k, d) eigenvalues in ascending order, and (k, d, d) eigenvectors as columns."""
    k, d, _ = matrices.shape
    if d > WIDEST_JACOBI:
        return np.linalg.eigh(matrices)
    lengths, axes = _rotated(matrices.reshape(k, 1, d, d), np.ones((k, 1)), np.zeros(k))
    return lengths.reshape(k, d), axes


def common_axes(scatter: Array, counts: Array, equal_volumes: Array, axes: Array) -> tuple[Array, Array]:
    """Each climb's `axes` (B, d, d), turned towards the orientation that best suits all its `scatter` (B, k, d, d).

    Returns the (B, k, d) scatter along the new axes, and those axes.
    """
    turned = axes.transpose(0, 2, 1)[:, None] @ scatter @ axes[:, None]
    lengths, turns = _rotated(turned, counts, np.where(equal_volumes, float(EQUAL_VOLUMES), VARYING_VOLUMES))
    return lengths, axes @ turns


def _rotated(matrices: Array, counts: Array, aims: Array) -> tuple[Array, Array]:
    n, k, d, _ = matrices.shape
    lengths, axes = np.empty((n, k, d)), np.empty((n, d, d))
    _rotate(np.ascontiguousarray(matrices), counts, aims, np.empty((k + 1, d + 2, d, WIDTH)), lengths, axes)
    return lengths, axes


@kernel
def _whiten(matrices: Array, floors: Array, share: float, whiteners: Array, log_determinants: Array) -> int:
    """Each row of the inverse comes from the rows above it, so the factor itself is never stored."""
    k, d, _ = matrices.shape
    n_failed = 0
    for c in range(k):
        log_product, product = 0.0, 1.0
        for i in range(d):
            pivot = (1 - share) * lanes.at(matrices, (c, i, i)) - floors[i]
            for j in range(i):
                factor = 0.0
                for m in range(j + 1):
                    factor += lanes.at(whiteners, (c, j, m)) * lanes.at(matrices, (c, i, m))
                pivot -= factor * factor
                for m in range(j + 1):
                    value = lanes.at(whiteners, (c, i, m)) - factor * lanes.at(whiteners, (c, j, m))
                    lanes.put(whiteners, (c, i, m), value)
            if not 0 < pivot < 1e308:
                log_product, n_failed = nan, n_failed + 1
                break
            lanes.put(whiteners, (c, i, i), 1.0)
            scale = 1 / sqrt(pivot)
            for m in range(i + 1):
                lanes.put(whiteners, (c, i, m), scale * lanes.at(whiteners, (c, i, m)))
            product *= scale
            if not 1e-100 < product < 1e100:
                log_product, product = log_product + log(product), 1.0
        log_determinants[c] = -2 * (log_product + log(product))
    return n_failed


@kernel
def _rotate(matrices: Array, counts: Array, aims: Array, work: Array, lengths: Array, axes: Array) -> None:
    """Jacobi's method on eight problems at once, one in each lane. A problem is k matrices that turn together.

    Given the variances along the axes, the best rotation in the plane of two axes has a closed form (Flury & Gautschi
    1986). For one matrix it is Jacobi's own. work[c, :d] has the lower triangle of matrix c, work[c, d] its precisions
    and work[c, d + 1, 0] its count. work[k, :d] has the axes as rows, and work[k, d + 1, 0] the aim.
    """
    n, k, d, _ = matrices.shape
    for first in range(0, n, WIDTH):
        for lane in range(WIDTH):
            own = min(first + lane, n - 1)
            for c in range(k + 1):
                lanes.put(work, (c, d + 1, 0, lane), lanes.at(counts, (own, c)) if c < k else lanes.at(aims, (own,)))
                for i in range(d):
                    for j in range(d):
                        lanes.put(
                            work, (c, i, j, lane), lanes.at(matrices, (own, c, i, j)) if c < k else 1.0 * (i == j)
                        )
        shared, going = aims[0] != EIGEN, lanes.spread(1.0)
        for _ in range(10 if shared else 20):
            for c in range(k if shared else 0):
                log_volume = lanes.spread(0.0)
                for j in range(d):
                    log_volume += lanes.ln(lanes.maximum(lanes.load(work, (c, j, j)), 1e-300))
                aim, count = lanes.load(work, (k, d + 1, 0)), lanes.load(work, (c, d + 1, 0))
                scale = lanes.if_above(aim, VARYING_VOLUMES, lanes.exp(log_volume / float(d)), count)
                for j in range(d):
                    lanes.store(work, (c, d, j), scale / lanes.maximum(lanes.load(work, (c, j, j)), 1e-300))
            largest = lanes.spread(0.0)
            for p in range(d):
                for q in range(p):
                    along = across = product = lanes.spread(0.0)
                    for c in range(k):
                        a, b, x = lanes.load(work, (c, p, p)), lanes.load(work, (c, q, q)), lanes.load(work, (c, p, q))
                        if shared:
                            contrast = lanes.load(work, (c, d, q)) - lanes.load(work, (c, d, p))
                        else:  # its sign picks the smaller turn, and its size keeps the squares from overflowing
                            size = lanes.maximum(a, 0.0 - a) + lanes.maximum(b, 0.0 - b) + lanes.maximum(x, 0.0 - x)
                            contrast = lanes.if_above(a, b, 1.0, -1.0) / (size + 1e-300)
                        along += contrast * (a - b)
                        across += contrast * 2.0 * x
                        product += (contrast * a) * (contrast * b)
                    excess = going * across * across - 1e-28 * lanes.maximum(product, 0.0 - product) - 1e-200
                    if not lanes.bits_above(excess, 0.0):
                        continue
                    radius = lanes.root(along * along + across * across)
                    rise = radius + lanes.maximum(along, 0.0 - along)
                    scale = 1.0 / lanes.root(2.0 * radius * rise)
                    cosine = lanes.if_above(excess, 0.0, scale * lanes.if_above(0.0, along, across, rise), 1.0)
                    sine = lanes.if_above(excess, 0.0, scale * lanes.if_above(0.0, along, rise, across), 0.0)
                    largest = lanes.maximum(sine * sine, largest)
                    for c in range(k + 1):
                        a, b, x = lanes.load(work, (c, p, p)), lanes.load(work, (c, q, q)), lanes.load(work, (c, p, q))
                        for j in range(d):
                            at_p = (c, j, p) if j > p and c < k else (c, p, j)
                            at_q = (c, j, q) if j > q and c < k else (c, q, j)
                            u, v = lanes.load(work, at_p), lanes.load(work, at_q)
                            lanes.store(work, at_p, cosine * u + sine * v)
                            lanes.store(work, at_q, cosine * v - sine * u)
                        if c < k:  # the entries that are turned from both sides
                            u, v = cosine * a + sine * x, cosine * x + sine * b
                            lanes.store(work, (c, p, p), cosine * u + sine * v)
                            lanes.store(work, (c, p, q), cosine * v - sine * u)
                            u, v = cosine * x - sine * a, cosine * b - sine * x
                            lanes.store(work, (c, q, q), cosine * v - sine * u)
            # Eigenvalues converge quadratically. Common axes need only improve, as the next M-step goes on from them.
            going = lanes.if_above(largest, 1e-4 if shared else 1e-16, 1.0, 0.0)
            if not lanes.bits_above(going, 0.0):
                break
        for lane in range(min(WIDTH, n - first)):
            for p in range(d):
                rank, length = 0, lanes.at(work, (0, p, p, lane))
                for q in range(d):
                    other = lanes.at(work, (0, q, q, lane))
                    rank += other < length or (q < p and not length < other)
                for c in range(k):
                    lanes.put(lengths, (first + lane, c, rank), lanes.at(work, (c, p, p, lane)))
                for j in range(d):
                    lanes.put(axes, (first + lane, j, rank), lanes.at(work, (k, p, j, lane)))
