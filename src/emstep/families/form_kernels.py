"""The inner iterations of the constrained covariance M-steps (Celeux & Govaert 1995)."""

from math import atan2, cos, exp, log, sin

from emstep.engine.values import Array
from emstep.kernels.jit import kernel


@kernel
def share_shape(scatter: Array, counts: Array, shape: Array, variances: Array) -> None:
    """Variances volume[c] x shape[j], by alternating maximisation. The problem is convex in the logs."""
    k, d = scatter.shape
    for j in range(d):
        shape[j] = 0.0
        for c in range(k):
            shape[j] += scatter[c, j]
    for _ in range(200):
        for c in range(k):
            volume = 0.0
            for j in range(d):
                volume += scatter[c, j] / shape[j]
            variances[c, 0] = volume / (d * counts[c])
        largest_change = 0.0
        for j in range(d):
            length = n = 0.0
            for c in range(k):
                length += scatter[c, j] / variances[c, 0]
                n += counts[c]
            largest_change = max(largest_change, abs(length / (n * shape[j]) - 1))
            shape[j] = length / n
        if largest_change < 1e-9:
            break
    for c in range(k):
        volume = variances[c, 0]
        for j in range(d):
            variances[c, j] = volume * shape[j]


@kernel
def share_axes(scatter: Array, counts: Array, equal_volumes: bool, axes: Array, variances: Array) -> None:
    """Turn `axes`, and with them `scatter`, which is given in those axes, towards the best common orientation.

    Given the variances, the best rotation in the plane of two axes has a closed form, as in Jacobi's eigenvalue method.
    """
    k, d, _ = scatter.shape
    for _ in range(10):
        for c in range(k):
            log_volume = 0.0
            for j in range(d):
                variances[c, j] = max(scatter[c, j, j], 1e-300)
                log_volume += log(variances[c, j]) / d
            scale = exp(-log_volume) if equal_volumes else 1 / counts[c]
            for j in range(d):
                variances[c, j] *= scale
        largest_turn = 0.0
        for p in range(d):
            for q in range(p):
                along = across = 0.0
                for c in range(k):
                    contrast = 1 / variances[c, q] - 1 / variances[c, p]
                    along += contrast * (scatter[c, p, p] - scatter[c, q, q])
                    across += contrast * 2 * scatter[c, p, q]
                angle = 0.5 * atan2(across, along)
                largest_turn = max(largest_turn, abs(angle))
                cosine, sine = cos(angle), sin(angle)
                for j in range(d):
                    a, b = axes[j, p], axes[j, q]
                    axes[j, p], axes[j, q] = cosine * a + sine * b, cosine * b - sine * a
                for c in range(k):
                    for j in range(d):
                        a, b = scatter[c, p, j], scatter[c, q, j]
                        scatter[c, p, j], scatter[c, q, j] = cosine * a + sine * b, cosine * b - sine * a
                    for j in range(d):
                        a, b = scatter[c, j, p], scatter[c, j, q]
                        scatter[c, j, p], scatter[c, j, q] = cosine * a + sine * b, cosine * b - sine * a
        if largest_turn < 1e-2:
            break
