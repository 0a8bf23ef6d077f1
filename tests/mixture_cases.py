"""A two-component mixture of each family, and its density by SciPy."""

import numpy as np
from scipy import special, stats

from emstep import families
from emstep.families.catalogue import family_fields, family_from
from emstep.families.gaussian import full_matrices
from emstep.mixture.model import MixtureParams

MEANS = [[0, 1, -1], [4, -2, 1]]
FULL = [[[1, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 0.5]], [[0.5, -0.2, 0.1], [-0.2, 1, 0], [0.1, 0, 1.5]]]
ANSWERS = [[[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]], [[0.9, 0.1], [0.2, 0.8]], [[0.1, 0.6, 0.3], [0.7, 0.1, 0.2]]]
YES_NO = [[0.1, 0.8, 0.2, 0.9, 0.3], [0.8, 0.2, 0.7, 0.3, 0.9]]
MIXED = families.Product(
    [(families.Gaussian(), [0, 2]), (families.Poisson(), [1]), (families.Categorical([range(2)]), [3])]
)

CASES = {
    "full": (families.Gaussian(), 3, {"means": MEANS, "covariances": FULL}),
    "tied": (families.Gaussian("tied"), 3, {"means": MEANS, "covariances": FULL[0]}),
    "diag": (families.Gaussian("diag"), 3, {"means": MEANS, "covariances": [[1, 0.5, 2], [0.5, 1, 1]]}),
    "spherical": (families.Gaussian("spherical"), 3, {"means": MEANS, "covariances": [1, 0.5]}),
    "one column": (families.Gaussian(), 1, {"means": [0, 5], "covariances": [1, 0.5]}),
    "t": (families.StudentT(), 3, {"means": MEANS, "covariances": FULL, "degrees_of_freedom": [3, 4]}),
    "diagonal t": (families.StudentT("diag"), 3, {"means": MEANS, "covariances": 1, "degrees_of_freedom": [3, 4]}),
    "bernoulli": (families.Bernoulli(), 5, {"probabilities": YES_NO}),
    "binomial": (families.Binomial(12), 2, {"probabilities": [[0.2, 0.5], [0.7, 0.3]]}),
    "categorical": (families.Categorical([range(3), range(2), range(3)]), 3, {"probabilities": ANSWERS}),
    "poisson": (families.Poisson(), 2, {"rates": [[1, 6], [7, 2]]}),
    "negative binomial": (families.NegativeBinomial(), 2, {"means": [[2, 30], [25, 3]], "sizes": [[2, 3], [4, 1.5]]}),
    "product": (
        MIXED,
        4,
        {
            "gaussian.means": [[0, 1], [3, -1]],
            "gaussian.covariances": [np.eye(2), [[1, 0.4], [0.4, 1]]],
            "poisson.rates": [2, 5],
            "categorical.probabilities": [[[0.3, 0.7], [0.8, 0.2]]],
        },
    ),
}


def simulate(name, n, rng, missing=0.0):
    """(family, rows, true parameters)."""
    family, d, parameters = CASES[name]
    family = family_from(family_fields(family), d)
    truth = MixtureParams(np.array([0.4, 0.6]), family.restore(parameters, 2))
    values = family.sample(truth.components, (rng.random(n) < 0.6).astype(int), rng).astype(float)
    values[rng.random(values.shape) < missing] = np.nan
    return family, values, truth


def log_densities(family, params, values):
    """(rows, components), over each row's present cells."""
    if isinstance(family, families.Product):
        return sum(log_densities(part, own, values[:, at]) for part, at, own in family.parts(params))
    if isinstance(family, families.Gaussian):
        return _elliptical(params, values)
    x = np.nan_to_num(values)[:, None]
    if isinstance(family, families.Categorical):
        cells = np.log(params.probabilities.T[(x[:, 0] + family.edges[:-1]).astype(int)]).transpose(0, 2, 1)
    elif isinstance(family, families.Poisson):
        cells = stats.poisson.logpmf(x, params.rates)
    elif isinstance(family, families.Binomial):
        cells = stats.binom.logpmf(x, family.trials, params.probabilities)
    else:
        cells = stats.nbinom.logpmf(x, params.sizes, params.sizes / (params.sizes + params.means))
    return np.where(np.isnan(values)[:, None], 0, cells).sum(2)


def _elliptical(params, values):
    present, out = ~np.isnan(values), np.zeros((len(values), len(params.means)))
    for seen in np.unique(present[present.any(1)], axis=0):
        rows = (present == seen).all(1)
        for c, covariance in enumerate(full_matrices(params.covariances)):
            shape = params.means[c, seen], covariance[np.ix_(seen, seen)]
            own = stats.multivariate_t(*shape, params[2][c]) if len(params) > 2 else stats.multivariate_normal(*shape)
            out[rows, c] = own.logpdf(values[np.ix_(rows, seen)])
    return out


def log_likelihood(family, params, values):
    return special.logsumexp(log_densities(family, params.components, values), b=params.weights, axis=1).sum()
