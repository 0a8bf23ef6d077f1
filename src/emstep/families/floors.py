"""The least that a normal component's variance can be, which bounds the likelihood.

A recorded value stands for the interval to which it was rounded, so no component may be narrower than that. One that
rests on its floor is then a point mass, whose likelihood compares fairly with any other fit's. Nothing here has units.
"""

from copy import copy
from typing import Any, Self

import numpy as np

from emstep.engine.values import Array
from emstep.families.columns import column_moments
from emstep.families.matrices import eigen, whiten
from emstep.families.spacing import ON_ONE_VALUE, sorted_gaps

MOST_ROUNDING = 0.25  # of the data's variance in any direction; more would blur a yes/no column's two values
FLOOR = 1e-8  # of a column's local variance, for values that are not rounded
CONDITION = 1e-12  # of a component's own variance in a column: below this, float64 has no digits left
FLOOR_ROUNDING = 1e-4  # a floored eigenvalue keeps few digits beside the large ones


class Floors:
    """What one survey of the data says about every covariance form. `under` fits it to a form.

    A floor or a ridge of the user's own takes the place of the rounding.
    """

    floors: Array

    def __init__(self, sample: Array, weights: Array, lowest: Any, ridge: float, diagonal: bool, rounded: bool) -> None:
        self.means, variances = column_moments(sample, weights)
        self.constant = ~(variances > 0)
        self.variances = np.where(self.constant, 1.0, variances)
        gaps = sorted_gaps(sample)
        n_gaps = np.isfinite(gaps).sum(1)
        # The width that a column would have if all its values lay as close as its closer ones do.
        spreads = 10 * gaps[np.arange(len(gaps)), n_gaps // 10] * (n_gaps + 1)
        least = FLOOR * np.minimum(self.variances, spreads**2)
        self.steps = np.where(self.constant | (not rounded), 0.0, gaps[:, 0])
        self.rounding = np.minimum((ON_ONE_VALUE * self.steps) ** 2, MOST_ROUNDING * self.variances)
        self.is_users = bool(ridge or np.any(lowest))
        whole = None if diagonal else _covariance(sample)
        if self.is_users:
            self._aligned = self._rotated = np.maximum(np.minimum(least, ridge or np.inf), lowest)
        else:
            self._aligned = np.maximum(least, self.rounding)
            self._rotated = least if whole is None else np.maximum(least, _within(self.rounding, whole, least))
        self.floors, self.n_flat = self._rotated, int(self.constant.sum())
        """Directions in which the whole data have no spread, so that every component lies on the floor."""
        self._n_flat = self.n_flat, self.n_flat if whole is None else int(self.n_floored(whole[None])[0])

    def under(self, diagonal: bool, spherical: Any) -> Self:
        """`spherical` is one answer, or a (components, 1) array of them."""
        own, by_column = copy(self), self._aligned if diagonal else self._rotated
        varying = by_column if self.constant.all() else by_column[~self.constant]
        own.floors, own.n_flat = np.where(spherical, varying.min(), by_column), self._n_flat[not diagonal]
        return own

    @property
    def traces(self) -> Array:
        """Too little to change a fit, but enough to keep a volume above zero."""
        return 1e-4 * np.minimum(self.floors, FLOOR * self.variances)

    def clip(self, covariances: Array) -> Array:
        """Raise eigenvalues to the floor: the exact M-step under that constraint, which adding a ridge is not."""
        if covariances.ndim == 2:
            return np.maximum(covariances, self.floors)
        _, log_determinants, n_low = whiten(covariances, self.floors, CONDITION)
        if not n_low:
            return covariances
        low, clipped = np.isnan(log_determinants), covariances.copy()
        scales = _scales(own := covariances[low], self.floors)
        lengths, axes = eigen(own / scales)
        lift = axes * np.sqrt(np.maximum(1 - lengths, 0))[:, None, :]
        clipped[low] = own + lift @ lift.transpose(0, 2, 1) * scales
        return clipped

    def binds(self, covariances: Array) -> Array:
        """For each component, whether it is at the floor."""
        return not_above(covariances, 1.01 * self.floors, 2 * CONDITION)

    def slack(self, covariances: Array) -> float:
        """Per row and column, while the floor binds. Its relative part moves with the parameters."""
        return FLOOR_ROUNDING + 10 * CONDITION * float((variances_of(covariances) / self.floors).max())

    def n_floored(self, covariances: Array) -> Array:
        """For each component, the number of directions in which it is at the floor."""
        if covariances.ndim == 2:
            return (covariances <= 1.01 * self.floors).sum(1)
        n_floored = (low := self.binds(covariances)).astype(int)
        if low.any():
            n_floored[low] = (np.linalg.eigvalsh(covariances[low] / _scales(covariances[low], self.floors)) <= 2).sum(1)
        return n_floored


def not_above(matrices: Array, floors: Array, share: float = 0.0) -> Array:
    """For each, whether it fails to exceed the floors in some direction."""
    if matrices.ndim == 2:
        return np.logical_or.reduce(matrices <= floors, 1)
    return np.isnan(whiten(matrices, floors, share)[1])


def variances_of(covariances: Array) -> Array:
    return covariances if covariances.ndim == 2 else covariances.diagonal(0, 1, 2)


def _scales(covariances: Array, floors: Array) -> Array:
    roots = np.sqrt(floors + CONDITION * np.abs(covariances.diagonal(0, 1, 2)))
    return roots[:, :, None] * roots[:, None, :]


def _covariance(sample: Array) -> Array | None:
    """Of the complete rows, if they are enough."""
    if len(complete := sample[~np.isnan(sample).any(1)]) <= sample.shape[1]:
        return None
    deviations = complete - complete.mean(0)
    return deviations.T @ deviations / len(complete)


def _within(rounding: Array, whole: Array, least: Array) -> Array:
    """The rounding, less of it in columns that others nearly determine: their errors are not independent."""
    if not not_above(whole[None], rounding / MOST_ROUNDING)[0]:
        return rounding
    scales = _scales(whole[None], least)[0]
    lengths, axes = np.linalg.eigh(whole / scales)
    # A column's variance given the others. An exact dependence floors all components alike, and so does no harm.
    left_over = scales.diagonal() / ((axes**2 / np.where(lengths > 2, lengths, np.inf)).sum(1) + 1e-300)
    return np.minimum(rounding, MOST_ROUNDING / 2 * left_over)
