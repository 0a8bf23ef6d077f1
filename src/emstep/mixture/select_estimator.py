"""The best mixture by BIC or ICL, as a fitted estimator."""

from collections.abc import Iterable
from typing import Any

from emstep.data.frames import as_seed
from emstep.engine import Settings
from emstep.families import Family
from emstep.latent.fitting import read_counts
from emstep.mixture.estimator import Mixture
from emstep.mixture.estimator_base import MixtureEstimator
from emstep.mixture.loading import mixture_estimator
from emstep.mixture.model_file import StoredMixture
from emstep.mixture.rows import MOST_COMPONENTS
from emstep.mixture.selection import USUAL_COUNTS, select
from emstep.shell.estimator import as_family
from emstep.shell.estimator_data import open_rows


def select_mixture(
    X: Any,
    n_components: int | Iterable[int] | None = None,
    covariance_type: str | Iterable[str] | None = None,
    *,
    family: Family | str = "gaussian",
    criterion: str = "bic",
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> MixtureEstimator:
    """The best mixture for the (n, d) `X`, as a fitted `GaussianMixture` or `Mixture`.

    `n_components` has the numbers to try: by default 1 to 9, and on while the largest wins. `covariance_type` has the
    forms: by default all 14. `criterion` is "bic" or "icl". The other arguments are those of `Mixture` and its `fit`.
    The result's `candidates_` lists all that were tried, as named tuples that `pandas.DataFrame` takes.

    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(np.repeat([[0.0], [8.0]], 50, axis=0))
    >>> select_mixture(X, range(1, 4)).n_components
    2
    """
    counts = read_counts(n_components, "component", MOST_COMPONENTS)
    named = [covariance_type] if isinstance(covariance_type, str) else covariance_type
    forms = None if named is None else list(named)
    largest = max(counts or USUAL_COUNTS)
    family, variables, source, data = open_rows(Mixture(), as_family(family), X, sample_weight, largest)
    settings = Settings(seed=as_seed(random_state), n_jobs=n_jobs)
    with variables.placed(source):
        selection = select(family, data, None, counts, forms, criterion, None, settings)
    estimator = mixture_estimator(StoredMixture(selection.best, variables, source.named))
    estimator.set_params(n_jobs=n_jobs, random_state=random_state)
    estimator.selection_, estimator.candidates_ = selection, selection.candidates
    estimator._warn(meant_to_converge=True)
    return estimator
