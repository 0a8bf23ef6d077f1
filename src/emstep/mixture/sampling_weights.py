"""Weights that say how much of a population each row stands for, and not how often it was seen."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from emstep.data.dataset import Dataset, check_weights
from emstep.data.scratch import by_rows
from emstep.engine import StandardErrors
from emstep.engine.values import Array, flatten, unflatten
from emstep.errors import InputError

if TYPE_CHECKING:
    from emstep.mixture.fitted import FittedMixture

STEP = 1e-4  # in standard errors, for each row's score: smaller loses digits, and larger bends
SLAB_NUMBERS = 1 << 22  # rows x parameters of scores held at once


def rescaled(weights: Array, subjects: Array | None = None) -> Array:
    """Made to add up to Kish's (1965) effective sample size, which is then the n of BIC. `subjects` are codes."""
    check_weights(weights, len(weights))
    if not (largest := weights.max()) > 0:
        raise InputError("all the weights are zero")
    own = (weights if subjects is None else weights[np.unique(subjects, return_index=True)[1]]) / largest
    return by_rows(lambda part: part * (own.sum() / (own @ own) / largest), weights)


def sandwich_errors(mixture: "FittedMixture", data: Dataset, plain: StandardErrors) -> StandardErrors:
    """From the `plain` errors, which take the weights for counts (Binder 1983). All of `data` is at hand.

    With R R' the inverse of the information, the covariance is R M R', where M sums each row's squared weight times
    the outer product of its scores along the columns of R.
    """
    if plain.root is None or not plain.root.size:
        return plain
    centre, size = flatten(mixture.params), plain.root.shape[1]
    moved = [
        [replace(mixture, params=unflatten(centre + step * direction, mixture.params)) for step in (STEP, -STEP)]
        for direction in plain.root.T
    ]
    meat = np.zeros((size, size))
    for rows in data.slices(max(1, SLAB_NUMBERS // size)):
        part = data.take(rows).replace(position=None)
        if not len(part := part.take(part.get("weights") > 0)):
            continue
        scores = np.array([up.log_densities(part, 1) - down.log_densities(part, 1) for up, down in moved])
        scores *= part.get("weights") / (2 * STEP)
        scores = scores if part.offsets is None else np.add.reduceat(scores, part.offsets[:-1], axis=1)
        meat += scores @ scores.T
    lengths, axes = np.linalg.eigh(meat)
    root = plain.root @ (axes * np.sqrt(np.maximum(lengths, 0)))
    errors = np.where(np.isnan(flatten(plain.errors)), np.nan, np.linalg.norm(root, axis=1))
    return mixture.errors_as_shown(replace(plain, errors=unflatten(errors, mixture.params), root=root))
