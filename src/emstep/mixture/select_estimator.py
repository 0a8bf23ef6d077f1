"""The best mixture by BIC or ICL, as a fitted estimator."""

from collections.abc import Iterable
from typing import Any

from emstep.data.frames import as_seed
from emstep.engine import Settings
from emstep.families import Family
from emstep.mixture.estimator import Mixture, MixtureEstimator
from emstep.mixture.loading import mixture_estimator
from emstep.mixture.model_file import StoredMixture
from emstep.mixture.placement import open_rows
from emstep.mixture.selection import USUAL_COUNTS, select
from emstep.shell.estimator import as_family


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
    """Search numbers of components (by default 1 to 9, and on while the largest wins) and covariance forms (all 14).

    Returns the fitted `GaussianMixture` or `Mixture`. Its `candidates_` is the table of all that were tried, as named
    tuples that `pandas.DataFrame` takes.
    """
    counts, forms = _listed(n_components), _listed(covariance_type)
    largest = max(counts or USUAL_COUNTS)
    family, variables, source, table = open_rows(Mixture(), as_family(family), X, sample_weight, largest)
    settings = Settings(seed=as_seed(random_state), n_jobs=n_jobs)
    with variables.placed(source):
        selection = select(family, table, None, counts, forms, criterion, None, settings)
    estimator = mixture_estimator(StoredMixture(selection.best, variables, source.named))
    estimator.set_params(n_jobs=n_jobs, random_state=random_state)
    estimator.selection_, estimator.candidates_ = selection, selection.candidates
    estimator._warn(meant_to_converge=True)
    return estimator


def _listed(given: Any) -> list[Any] | None:
    if given is None:
        return None
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
