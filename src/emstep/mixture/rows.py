"""The checks and savings that a mixture's rows go through before a fit."""

import numpy as np

from emstep.data.dataset import Dataset, check_weights
from emstep.data.patterns import merge_repeats
from emstep.data.placement import streamed_if_mapped
from emstep.engine.values import Array
from emstep.errors import BadData
from emstep.families import Family
from emstep.latent.fitting import check_count

MOST_COMPONENTS = 4096


def usable_rows(family: Family, data: Dataset, k: int, fewest: int | None = None) -> Dataset:
    """`data` checked, without rows of weight zero, and with repeated discrete rows merged.

    They are for fits of k components, or of `fewest` to k.
    """
    for count in (k, k if fewest is None else fewest):
        check_count(count, "component", MOST_COMPONENTS)
    data = streamed_if_mapped(data, family, k)
    values, weights, k = data.response, data.weights, fewest or k
    if not values.size:
        raise BadData(f"there is nothing to fit: the data have {len(values)} rows and {values.shape[1]} columns")
    if weights is not None:
        check_weights(weights, len(values))
        if not weights.any():
            raise BadData("all the weights are zero")
    if family.discrete or weights is not None or data.offsets is not None:
        with data.placed():
            family.bind(values).check(values)  # now, while a bad cell can still be named by its row
        if weights is not None and not weights.all():
            data = data.take(weights > 0).replace(elsewhere=data.elsewhere)
    if (n_rows := max(len(data.response), int(data.total_weight))) < k:
        raise BadData(f"there are fewer rows ({n_rows}) than components ({k})")
    return merge_repeats(data) if family.discrete else data


def typical_rows(data: Dataset, most: int, rng: np.random.Generator, without: Array | None = None) -> Array:
    """At most `most` rows that each count once, as if drawn from the rows that the weights stand for.

    `without` has the positions of rows to leave out.
    """
    if data.weights is None and (without is None or not len(without)):
        chosen = np.arange(len(data)) if len(data) <= most else np.sort(rng.choice(len(data), most, replace=False))
        return np.asarray(data.response[chosen], float)
    masses = np.ones(len(data)) if data.weights is None else np.array(data.weights, float)
    masses[without if without is not None else []] = 0
    # Systematic sampling gives whole weights back exactly. Shuffling first guards against a period in the rows' order.
    order = rng.permutation(len(masses)) if masses.sum() > most else np.arange(len(masses))
    ends = np.cumsum(masses[order])
    size = min(most, max(round(ends[-1]), np.count_nonzero(masses)))
    chosen = order[np.minimum(ends.searchsorted((np.arange(size) + 0.5) * (ends[-1] / size)), len(ends) - 1)]
    return np.asarray(data.response[np.sort(chosen)], float)
