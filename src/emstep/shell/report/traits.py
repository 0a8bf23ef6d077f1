"""A family's columns one at a time: each one's distribution in each component."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.families import Binomial, Categorical, Family, Gaussian, Multinomial, NegativeBinomial, Poisson, StudentT
from emstep.families.catalogue import parts_with
from emstep.families.floors import variances_of


class Trait(NamedTuple):
    """A column of numbers, or one outcome of a column of labels."""

    name: str
    position: int
    means: Array
    """By component, as are the variances."""
    variances: Array
    density: Callable[[Array], Array] | None = None
    """(components, points). None for a probability, which needs no histogram."""
    whole: bool = False
    """Whether the values are counts."""

    def standardized(self, weights: Array, values: Array) -> Array:
        """How far each component's value lies from their average, in the trait's overall standard deviations."""
        variance = weights @ (self.variances + (self.means - weights @ self.means) ** 2)
        return (values - weights @ values) / (np.sqrt(variance) or 1.0)


def traits_of(family: Family, params: Any, variables: Variables, values: Array | None = None) -> list[Trait]:
    traits: list[Trait] = []
    for part, positions, own in parts_with(family, params):
        names = [variables.columns[j] for j in positions]
        if isinstance(part, Categorical):
            for name, j, levels, span in zip(names, positions, part.categories, part.spans, strict=True):
                outcomes = zip(levels, own.probabilities[:, span].T, strict=True)
                traits += [_share(f"{name}: {level}", j, p) for level, p in outcomes]
        elif isinstance(part, (Binomial, Multinomial)):
            trials = _trials(part, positions, values)
            for name, j, p in zip(names, positions, own.probabilities.T, strict=False):  # trials may be a last column
                if trials > 1:
                    traits.append(Trait(name, j, trials * p, trials * p * (1 - p), partial(_binomial, trials, p), True))
                else:
                    traits.append(
                        _share(f"{name}: {variables.labels[name][1]}" if name in variables.labels else name, j, p)
                    )
        else:
            columns = zip(names, positions, _numbers(part, own), strict=True)
            traits += [Trait(name, j, *described, whole=part.discrete) for name, j, described in columns]
    return traits


def most_telling(traits: list[Trait], weights: Array, most: int) -> list[Trait]:
    """Those whose means differ most between components, in their own order."""
    between = np.array([weights @ trait.standardized(weights, trait.means) ** 2 for trait in traits])
    return [traits[j] for j in np.sort(np.argsort(-between, stable=True)[:most])]


def _share(name: str, position: int, p: Array) -> Trait:
    return Trait(name, position, p, p * (1 - p))


def _trials(family: Binomial | Multinomial, positions: list[int], values: Array | None) -> float:
    """The number of trials if all rows have the same, and otherwise 1, so that shares are shown."""
    if isinstance(family, Multinomial):
        return 1
    if family.trials is not None or values is None:
        return family.trials or 1
    trials = values[:, positions[-1]]
    return np.fmax.reduce(trials) if np.fmin.reduce(trials) == np.fmax.reduce(trials) else 1


def _numbers(family: Family, params: Any) -> Iterator[tuple[Array, Array, Callable[[Array], Array]]]:
    for j in range(family.n_columns):
        if isinstance(family, Poisson):
            yield params.rates[:, j], params.rates[:, j], partial(_poisson, params.rates[:, j])
            continue
        means = params.means[..., j]
        if isinstance(family, NegativeBinomial):
            yield means, means + means**2 / params.sizes[:, j], partial(_negative_binomial, means, params.sizes[:, j])
        elif isinstance(family, StudentT):
            scales = variances_of(params.covariances)[:, j]
            yield means, scales, partial(_student, means, scales, params.degrees_of_freedom)
        elif isinstance(family, Gaussian):
            variances = variances_of(params.covariances)[:, j]
            yield means, variances, partial(normal_density, means, variances)
        else:  # a mixture of normals within each state
            variances = np.stack([variances_of(own)[:, j] for own in params.covariances])
            overall = (params.weights * means).sum(1)
            spread = (params.weights * (variances + (means - overall[:, None]) ** 2)).sum(1)
            yield overall, spread, partial(_normals, means, variances, params.weights)


def normal_density(means: Array, variances: Array, x: Array) -> Array:
    return np.exp(-0.5 * (x - means[..., None]) ** 2 / variances[..., None]) / np.sqrt(2 * np.pi * variances[..., None])


def _normals(means: Array, variances: Array, weights: Array, x: Array) -> Array:
    return (weights[..., None] * normal_density(means, variances, x)).sum(1)


def _student(means: Array, scales: Array, degrees: Array, x: Array) -> Array:
    constants = (
        scipy.special.gammaln((degrees + 1) / 2)
        - scipy.special.gammaln(degrees / 2)
        - 0.5 * np.log(np.pi * degrees * scales)
    )
    return np.exp(constants - (degrees + 1) / 2 * np.log1p((x[:, None] - means) ** 2 / (degrees * scales))).T


def _poisson(rates: Array, x: Array) -> Array:
    return np.exp(scipy.special.xlogy(x, rates[:, None]) - rates[:, None] - scipy.special.gammaln(x + 1))


def _binomial(trials: float, p: Array, x: Array) -> Array:
    x, possible = np.minimum(x, trials), x <= trials
    ways = scipy.special.gammaln(trials + 1) - scipy.special.gammaln(x + 1) - scipy.special.gammaln(trials - x + 1)
    return possible * np.exp(ways + scipy.special.xlogy(x, p[:, None]) + scipy.special.xlog1py(trials - x, -p[:, None]))


def _negative_binomial(means: Array, sizes: Array, x: Array) -> Array:
    x = x[:, None]
    ways = scipy.special.gammaln(x + sizes) - scipy.special.gammaln(sizes) - scipy.special.gammaln(x + 1)
    return np.exp(ways - sizes * np.log1p(means / sizes) + scipy.special.xlogy(x, means / (means + sizes))).T
