"""hmmlearn's classes for symbols and counts."""

from collections.abc import Iterable
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np

from emstep.data.frames import ArraySource
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.families import Categorical, Family, Poisson
from emstep.families.categorical import MOST_CATEGORIES
from emstep.families.multinomial import Multinomial
from emstep.families.priors import Prior, Pseudocounts, SharedGamma
from emstep.hmm.blocks import MOST_SYMBOLS
from emstep.hmm.formats.model_file import StoredHmm
from emstep.hmm.hmmlearn.base import N_ITER, HmmlearnBase
from emstep.hmm.series import Series, offsets_of


def _width(matrix: Any) -> int:
    return np.shape(matrix)[-1] if np.ndim(matrix) > 1 else 1


class DiscreteBase(HmmlearnBase):
    """After a fit, these classes of hmmlearn keep a generator, so that each call of `sample` gives a new sequence."""

    def _fit(self, X: Any, lengths: Any, settings: Settings) -> Self:
        self._stream = self.random_state, np.random.default_rng([settings.seed or 0, 1])
        return super()._fit(X, lengths, settings)

    def sample(self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None) -> tuple[Any, Any]:
        """One sequence and its states, beginning in `currstate` if that is given."""
        seed, stream = getattr(self, "_stream", (None, None))
        goes_on = random_state is None and isinstance(seed, Integral) and seed == self.random_state
        return super().sample(n_samples, stream if goes_on else random_state, currstate)


class CategoricalHMM(DiscreteBase):
    """States that emit symbols 0, 1, 2, ... from a single column. NaN is a missing symbol.

    Besides `startprob_` (k,) and `transmat_` (k, k), it has `emissionprob_` (k, n_features), whose letter is e.

    Args:
        emissionprob_prior: Dirichlet concentrations of 1 or more: a number, or (k, n_features).
        n_features: The number of symbols. By default, the largest in the data plus 1.
        {shared arguments}

    >>> rolls = [[0], [0], [1], [0], [0], [2], [2], [2], [2], [2]]
    >>> CategoricalHMM(2, random_state=0).fit(rolls).predict(rolls).tolist()
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    """

    LETTERS = HmmlearnBase.LETTERS | {"e": ("emissionprob_", "probabilities")}
    emissionprob_: Any

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        fixed: Iterable[str] = (),
        n_init: int | None = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def _series(self, X: Any, source: ArraySource, lengths: Any) -> Series:
        if len(source.names) != 1:
            raise InputError(
                f"CategoricalHMM takes one column of symbols, not {len(source.names)}. Stack the sequences and pass "
                "lengths; or, for several features at each step, use emstep.HMM('categorical', n_components)"
            )
        codes, known = np.asarray(X)[:, 0], self._get("emissionprob_")
        limit = min(MOST_SYMBOLS, self.n_features or np.inf, np.inf if known is None else _width(known))
        if codes.dtype.kind not in "iu" or codes.min() < 0 or (largest := int(codes.max())) >= limit:
            return super()._series(X, source, lengths)
        return Series(np.arange(largest + 1.0)[:, None], offsets_of(lengths, len(codes)), codes)

    def _family(self, series: Series | None) -> Family:
        if series is None or ("e" not in self.init_params and hasattr(self, "emissionprob_")):
            n_symbols = _width(self.emissionprob_)
        elif self.n_features is None or self.n_features is getattr(self, "_counted", None):
            n_symbols = int(np.clip(np.nan_to_num(np.fmax.reduce(series.values, None)), 0, MOST_CATEGORIES - 1)) + 1
            self._counted = self.n_features = n_symbols
        else:
            n_symbols = self.n_features
        if not isinstance(n_symbols, (int, np.integer)) or not 1 <= n_symbols <= MOST_CATEGORIES:
            raise InputError(f"n_features must be a whole number from 1 to {MOST_CATEGORIES}, not {n_symbols!r}")
        return Categorical([range(n_symbols)])

    def _prior(self, family: Any, n_columns: int) -> Prior:
        amounts = self._pseudocounts("emissionprob_prior", (self.n_components, family.n_levels[0]))
        return Pseudocounts(amounts) if amounts.any() else Prior()

    def _n_columns(self) -> int:
        return 1

    def _set(self, attribute: str, value: Any) -> None:
        super()._set(attribute, value[0] if attribute == "emissionprob_" else value)

    def _keep(self, stored: StoredHmm) -> None:
        given = self.n_features
        super()._keep(stored)
        self.n_features = given if given == _width(self.emissionprob_) else _width(self.emissionprob_)


class PoissonHMM(DiscreteBase):
    """States that emit an independent Poisson count in each column.

    Besides `startprob_` (k,) and `transmat_` (k, k), it has the rates `lambdas_` (k, d), whose letter is l.

    Args:
        lambdas_prior, lambdas_weight: The shape and rate of a gamma prior on the rates: numbers, or (k, d).
        {shared arguments}

    >>> PoissonHMM(2, random_state=0).fit([[1], [0], [2], [1], [21], [18], [21]]).lambdas_.round().tolist()
    [[1.0], [20.0]]
    """

    LETTERS = HmmlearnBase.LETTERS | {"l": ("lambdas_", "rates")}
    lambdas_: Any

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        lambdas_prior: Any = 0.0,
        lambdas_weight: Any = 0.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
        *,
        fixed: Iterable[str] = (),
        n_init: int | None = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def _family(self, series: Series | None) -> Family:
        return Poisson()

    def _prior(self, family: Any, n_columns: int) -> Prior:
        shape = self.n_components, n_columns
        events, exposure = self._spread("lambdas_prior", shape, 0), self._spread("lambdas_weight", shape, 0)
        return SharedGamma(events, exposure) if events.any() or exposure.any() else Prior()

    def _n_columns(self) -> int:
        return max(1, np.size(self.lambdas_) // self.n_components)


class MultinomialHMM(DiscreteBase):
    """States that divide each row's trials among the columns.

    Besides `startprob_` (k,) and `transmat_` (k, k), it has `emissionprob_` (k, d), whose letter is e.

    Args:
        n_trials: The total of every row, or (n,) of each. Only `sample` needs it.
        {shared arguments}

    >>> counts = [[9, 1], [8, 2], [10, 0], [1, 9], [2, 8], [0, 10]]
    >>> MultinomialHMM(2, random_state=0).fit(counts).emissionprob_.round(1).tolist()
    [[0.1, 0.9], [0.9, 0.1]]
    """

    LETTERS = HmmlearnBase.LETTERS | {"e": ("emissionprob_", "probabilities")}
    emissionprob_: Any
    n_trials: Any

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        fixed: Iterable[str] = (),
        n_init: int | None = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def _series(self, X: Any, source: ArraySource, lengths: Any) -> Series:
        if len(source.names) == 1:
            raise InputError(
                "MultinomialHMM takes rows of counts, with a column for each outcome. "
                "For a sequence of symbols, use CategoricalHMM"
            )
        series = super()._series(X, source, lengths)
        if np.ndim(self.n_trials) and (
            np.shape(self.n_trials) != (len(series),) or (np.abs(series.values.sum(1) - self.n_trials) > 0).any()
        ):
            raise InputError("n_trials must be one number, or hold the total of each row of X")
        return series

    def _family(self, series: Series | None) -> Family:
        if series is not None:
            totals = series.values @ np.ones(series.values.shape[1])
            self._usual_trials = np.fmax.reduce(totals) if np.fmin.reduce(totals) == np.fmax.reduce(totals) else None
        return Multinomial(None if np.ndim(self.n_trials) else self.n_trials)

    def sample(self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None) -> tuple[Any, Any]:
        """Without `n_trials`, each row has the total that all the rows of the fit had."""
        sampler = copy(self)
        if self.n_trials is None or np.ndim(self.n_trials):
            sampler.n_trials = getattr(self, "_usual_trials", None)
        return DiscreteBase.sample(sampler, n_samples, random_state, currstate)

    def _prior(self, family: Any, n_columns: int) -> Prior:
        return Prior()

    def _n_columns(self) -> int:
        return _width(self.emissionprob_)

    def _options_of(self, family: Family) -> dict[str, Any]:
        return {"n_trials": family.options()["trials"]}
