"""The Gaussian E-step through the array API, for CuPy and PyTorch arrays on a GPU.

A GPU is fastest at large matrix products, so log densities and moments are two products with each row's quadratic
features. Those cancel for a component that is tight and far from the point they are taken about. So components are
put in groups, each with a centre near enough to all its members; on ordinary data there is one group.
"""

from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np

from emstep.data.dataset import Dataset
from emstep.data.device import array_api, explaining_memory, to_host
from emstep.engine.values import Array
from emstep.errors import BadCell, InputError
from emstep.families.ellipsoids import AlignedEllipsoids, Moments
from emstep.families.support import LARGEST_VALUE

NEAR = 1e4  # the sum of the terms that cancel in a squared distance: about 12 digits survive
BLOCK_NUMBERS = 1 << 27  # features and responsibilities held at once: 1 GiB
FEWEST_ROWS = 16  # in a block, whatever that takes


def device_blocks(family: Any, data: Dataset, k: int) -> list["DeviceBlock"]:
    """One chunk: the GPU has its own parallelism, and the statistics come back once per pass."""
    if not family.plain_normal:
        raise InputError("only Gaussian mixtures run on a GPU")
    values, xp = data.response, array_api().array_namespace(data.response)
    n, d = values.shape
    size = max(FEWEST_ROWS, BLOCK_NUMBERS // (3 * d))
    for first in range(0, n, size):
        with explaining_memory():
            usable = xp.abs(xp.astype(values[first : min(first + size, n), :], xp.float64)) <= LARGEST_VALUE
        if not xp.all(usable):
            row, column = np.argwhere(~to_host(usable))[0]
            raise BadCell(first + row, column, "is missing, infinite or too large; missing cells need the CPU")
    return [DeviceBlock(values, data.weights)]


@dataclass(frozen=True)
class DeviceBlock:
    values: Any
    weights: Any

    @explaining_memory()
    def expect(self, log_weights: Array, shapes: Any) -> tuple[Array, Moments, float]:
        """The components' counts and moments, and the log-likelihood."""
        xp, where, (n, d) = array_api().array_namespace(self.values), array_api().device(self.values), self.values.shape
        groups = [Group(members, log_weights, shapes, xp, where) for members in _nearby_groups(shapes)]
        n_features = sum(group.coefficients.shape[1] for group in groups)  # every group's are held at once
        size = max(FEWEST_ROWS, BLOCK_NUMBERS // (n_features + 3 * len(log_weights) + 2 * d + 8))
        log_likelihood = sum(self._add(groups, slice(first, min(first + size, n)), xp) for first in range(0, n, size))
        order = np.argsort(np.concatenate([group.members for group in groups]))
        masses, sums = (
            np.concatenate(part)[order] for part in zip(*(group.moments() for group in groups), strict=True)
        )
        return masses, Moments(masses, sums.reshape(-1, sums.shape[2])), float(log_likelihood)

    def _add(self, groups: list["Group"], rows: slice, xp: Any) -> Any:
        """Add some rows to the groups' sums, and return their log-likelihood, still on the device."""
        columns = xp.astype(self.values[rows, :], xp.float64, copy=False).T
        features = [group.features(columns) for group in groups]
        parts = [group.coefficients @ own for group, own in zip(groups, features, strict=True)]
        joint = parts[0] if len(parts) == 1 else xp.concat(parts, axis=0)
        largest = xp.max(joint, axis=0)
        joint -= largest
        shares = xp.exp(joint)
        whole = xp.sum(shares, axis=0)
        weights = 1.0 if self.weights is None else self.weights[rows]
        shares *= weights / whole
        end = 0
        for group, own in zip(groups, features, strict=True):
            end += len(group.members)
            group.sums += shares[end - len(group.members) : end, :] @ own.T
        return xp.sum(weights * (largest + xp.log(whole)))


class Group:
    """Components that share the features 1, y and the products of y, where y is a row less the group's centre."""

    def __init__(self, members: Array, log_weights: Array, shapes: Any, xp: Any, where: Any) -> None:
        self.members, self.xp, self.diagonal = members, xp, isinstance(shapes, AlignedEllipsoids)
        centre, d = shapes.means[members[0]], shapes.means.shape[1]
        self.gaps = shapes.means[members] - centre
        precisions = _precisions(shapes, members)
        if self.diagonal:
            linear, quadratic = precisions * self.gaps, -0.5 * precisions
        else:
            linear = (precisions @ self.gaps[:, :, None])[:, :, 0]
            quadratic = (precisions * (0.5 * np.eye(d) - 1))[:, *np.tril_indices(d)]
        # A weight of zero must not put -inf into a product.
        constants = np.maximum(log_weights[members], log(1e-300)) + shapes.log_normalisers[members]
        coefficients = np.column_stack([constants - 0.5 * (linear * self.gaps).sum(1), linear, quadratic])
        self.centre, self.coefficients = (
            xp.asarray(centre[:, None], device=where),
            xp.asarray(coefficients, device=where),
        )
        self.sums = xp.zeros_like(self.coefficients)

    def features(self, columns: Any) -> Any:
        xp, d = self.xp, columns.shape[0]
        features = xp.empty(
            (self.coefficients.shape[1], columns.shape[1]), dtype=xp.float64, device=array_api().device(columns)
        )
        features[0, :] = 1.0
        features[1 : d + 1, :] = columns - self.centre
        y = features[1 : d + 1, :]
        if self.diagonal:
            features[d + 1 :, :] = y * y
        for i in range(0 if self.diagonal else d):
            first = d + 1 + i * (i + 1) // 2
            features[first : first + i + 1, :] = y[: i + 1, :] * y[i, :]
        return features

    def moments(self) -> tuple[Array, Array]:
        """The sums moved from the group's centre to each member's mean, laid out as in `Moments`."""
        sums, gaps, d = to_host(self.sums), self.gaps, self.gaps.shape[1]
        masses, first, second = sums[:, 0], sums[:, 1 : d + 1], sums[:, d + 1 :]
        deviations = first - masses[:, None] * gaps
        if self.diagonal:
            return masses, np.stack([deviations, second - gaps * (first + deviations)], axis=1)
        products = np.zeros((len(masses), d, d))
        products[:, *np.tril_indices(d)] = second
        products -= gaps[:, :, None] * first[:, None, :] + deviations[:, :, None] * gaps[:, None, :]
        return masses, np.concatenate([products, deviations[:, None]], axis=1)


def _precisions(shapes: Any, members: Array) -> Array:
    if isinstance(shapes, AlignedEllipsoids):
        return shapes.precisions[members]
    return shapes.whiteners[members].transpose(0, 2, 1) @ shapes.whiteners[members]


def _nearby_groups(shapes: Any) -> list[Array]:
    left, groups = np.arange(len(shapes.means)), []
    precisions = _precisions(shapes, left)
    diagonals = precisions if precisions.ndim == 2 else precisions.diagonal(0, 1, 2)
    while len(left):
        near = ((shapes.means[left] - shapes.means[left[0]]) ** 2 * diagonals[left]).sum(1) <= NEAR
        groups.append(left[near])
        left = left[~near]
    return groups
