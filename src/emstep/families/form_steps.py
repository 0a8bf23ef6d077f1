"""The M-steps of the 14 covariance forms (Celeux & Govaert 1995), for a batch of climbs that may each have their own.

Along given axes, a form is a rule for volumes and shapes: its first two letters. Its third says where the axes are.
"""

from collections.abc import Callable, Sequence
from math import exp, log

import numpy as np

from emstep.engine.values import Array
from emstep.families.matrices import common_axes, eigen, whiten
from emstep.kernels.jit import kernel

RULES = ["EI", "VI", "EE", "VV", "VE", "EV"]
ONE_SPHERE, SPHERES, POOLED, UNCONSTRAINED, EQUAL_SHAPE, EQUAL_VOLUME = range(6)

Step = Callable[[Array, Array, Array, Array], Array]
"""From scatter (B, k, ...), which it may overwrite, counts (B, k), previous covariances and rules, to covariances."""


def steps_for(codes: Sequence[str]) -> list[tuple[Step, Array, Array]]:
    """Each step that these forms need, the climbs that take it, and their rules."""
    steps = [FULL_STEPS.get(code, _along_axes) for code in codes]
    rules = np.array([RULES.index(code[:2]) for code in codes])
    groups = {step: np.flatnonzero([own is step for own in steps]) for step in steps}
    return [(step, climbs, rules[climbs]) for step, climbs in groups.items()]


def _along_axes(scatter: Array, counts: Array, previous: Array, rules: Array) -> Array:
    """The diagonal forms; and EEE and VVV, whose rules treat each entry of a matrix as they do a variance."""
    flat = scatter.reshape(*counts.shape, -1)
    if _divide(flat, counts, rules):
        _share(flat, counts, rules, np.empty(flat.shape[2]), np.empty(flat.shape[1]))
    return scatter


def _equal_determinants(scatter: Array, counts: Array, previous: Array, rules: Array) -> Array:
    d = scatter.shape[2]
    volumes = np.exp(whiten(scatter.reshape(-1, d, d))[1] / d).reshape(counts.shape)
    return scatter / (volumes * (counts.sum(1) / volumes.sum(1))[:, None])[:, :, None, None]


def _proportional(scatter: Array, counts: Array, previous: Array, rules: Array) -> Array:
    n, k, d, _ = scatter.shape
    flat, volumes = scatter.reshape(n, k, d * d), previous[:, :, 0, 0] / previous[:, :1, 0, 0]
    for _ in range(2):  # the common matrix given the volumes, and back; the next M-step goes on from there
        common = (1 / volumes[:, None] @ flat).reshape(n, d, d)
        roots = whiten(common)[0]
        volumes = (flat @ (roots.transpose(0, 2, 1) @ roots).reshape(n, d * d, 1))[:, :, 0] / (d * counts)
    return volumes[:, :, None, None] * common[:, None]


def _in_own_axes(scatter: Array, counts: Array, previous: Array, rules: Array) -> Array:
    lengths, axes = eigen(scatter.reshape(-1, *scatter.shape[2:]))
    variances = _along_axes(_positive(lengths.reshape(scatter.shape[:3])), counts, previous, rules)
    return assemble(axes.reshape(scatter.shape), variances)


def _in_common_axes(scatter: Array, counts: Array, previous: Array, rules: Array) -> Array:
    equal_volumes = np.broadcast_to(rules == EQUAL_VOLUME, len(counts))
    lengths, axes = common_axes(scatter, counts, equal_volumes, axes_of(previous))
    return assemble(axes[:, None], _along_axes(_positive(lengths), counts, previous, rules))


FULL_STEPS: dict[str, Step] = {
    "VEE": _proportional,
    "EVE": _in_common_axes,
    "VVE": _in_common_axes,
    "EEV": _in_own_axes,
    "VEV": _in_own_axes,
    "EVV": _equal_determinants,
}


def axes_of(covariances: Array) -> Array:
    """(B, d, d) from (B, k, d, d) that share their axes, as does any blend. Uneven shares part its eigenvalues."""
    n, k, d, _ = covariances.shape
    return eigen((np.sqrt(np.arange(1.0, k + 1)) @ covariances.reshape(n, k, -1)).reshape(n, d, d))[1]


def assemble(axes: Array, variances: Array) -> Array:
    roots = axes * np.sqrt(variances)[..., None, :]
    return roots @ roots.swapaxes(-1, -2)


def _positive(lengths: Array) -> Array:
    return np.maximum(lengths, 1e-17 * lengths.max(2, keepdims=True))


@kernel
def _divide(scatter: Array, counts: Array, rules: Array) -> int:
    """In place, for the rules that are averages. Returns how many climbs have another. One rule may stand for all."""
    n, k, d = scatter.shape
    n_left = 0
    for b in range(n):
        rule = rules[min(b, len(rules) - 1)]
        if rule > UNCONSTRAINED:
            n_left += 1
            continue
        size = k if rule in (ONE_SPHERE, POOLED) else 1
        for first in range(0, k, size):
            count, trace = 0.0, 0.0
            for c in range(first, first + size):
                count += counts[b, c]
                for j in range(d):
                    trace += scatter[b, c, j]
                    scatter[b, first, j] += scatter[b, c, j] if c > first else 0.0
            for c in range(first + size - 1, first - 1, -1):
                for j in range(d):
                    scatter[b, c, j] = (trace / d if rule < POOLED else scatter[b, first, j]) / count
    return n_left


@kernel
def _share(scatter: Array, counts: Array, rules: Array, precisions: Array, volumes: Array) -> None:
    """In place, for the other two rules."""
    n, k, d = scatter.shape
    for b in range(n):
        rule, n_rows, whole = rules[min(b, len(rules) - 1)], 0.0, 0.0
        for c in range(k if rule > UNCONSTRAINED else 0):
            log_volume = 0.0
            for j in range(d):
                log_volume += log(scatter[b, c, j])
            volumes[c] = exp(log_volume / d)
            n_rows, whole = n_rows + counts[b, c], whole + volumes[c]
            volumes[c] = (counts[b, c] if rule == EQUAL_SHAPE else 1.0) / volumes[c]
        # An equal shape comes by alternating maximisation, which is convex in the logs. `volumes` holds reciprocals.
        for step in range(200 if rule == EQUAL_SHAPE else 0):
            change = 0.0
            for j in range(d):
                length = 0.0
                for c in range(k):
                    length += scatter[b, c, j] * volumes[c]
                change = max(change, abs(length * precisions[j] / n_rows - 1)) if step else 1.0
                precisions[j] = n_rows / length
            for c in range(k):
                volume = 0.0
                for j in range(d):
                    volume += scatter[b, c, j] * precisions[j]
                volumes[c] = d * counts[b, c] / volume
            if change < 1e-7:  # what is then left to gain is its square
                break
        for c in range(k if rule > UNCONSTRAINED else 0):
            for j in range(d):
                equal_volume = scatter[b, c, j] * volumes[c] * (whole / n_rows)
                scatter[b, c, j] = equal_volume if rule == EQUAL_VOLUME else 1 / (volumes[c] * precisions[j])
