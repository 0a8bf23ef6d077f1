"""What `HMM` and the classes with hmmlearn's interface share: everything that is asked of a model once it is set."""

import warnings
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from emstep.data.frames import as_seed
from emstep.data.output import PathLike, write_files
from emstep.engine import Settings
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.hmm.chain import stationary_distribution
from emstep.hmm.covariates import with_roles
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.formats.model_file import StoredHmm, hmm_text
from emstep.hmm.formats.tracks import Tracks
from emstep.hmm.lattices import ImpossibleObservation
from emstep.hmm.series import Series, stacked
from emstep.shell.estimator import Estimator
from emstep.shell.estimator_roles import SideColumns

if TYPE_CHECKING:
    from emstep.shell.report.view import View

ALGORITHMS = {"viterbi": "viterbi", "map": "likeliest_states"}


class HmmEstimator(Estimator, ABC):
    """`X` holds the rows of all sequences, one after another, and `lengths` says how many each has.

    A model that was fitted with `covariates` takes them in its other methods too, as a keyword or as columns of `X`.
    """

    algorithm = "viterbi"
    n_jobs: int | None
    random_state: Any

    @abstractmethod
    def _stored(self) -> StoredHmm: ...

    @abstractmethod
    def _read(self, stored: StoredHmm, X: Any, lengths: Any) -> tuple[Series, AbstractContextManager[None]]:
        """The data, and a context that restates errors with their place in it."""

    @abstractmethod
    def _restore(self, stored: StoredHmm) -> Self: ...

    def _adopt_fit(self, hmm: FittedHmm, settings: Settings) -> None:
        self._set_result(hmm)
        self._warn(settings.tol > 0 and self.n_iter_ == settings.max_iter > 1, stacklevel=4)

    def _open(self, X: Any, lengths: Any, **beside: Any) -> tuple[StoredHmm, Series, AbstractContextManager[None]]:
        stored = self._stored()
        X, lengths = stacked(X, lengths)
        if not (stored.hmm.roles or beside):
            return stored, *self._read(stored, X, lengths)
        side = SideColumns.for_model(X, stored.hmm.roles, **beside)
        series, placed = self._read(stored, side.X, lengths)
        side.check_length(len(series))
        return stored, with_roles(series, side, side.roles, stored.hmm.family.lags), placed

    def _apply(self, method: str, X: Any, lengths: Any, *options: Any, **beside: Any) -> Any:
        stored, series, placed = self._open(X, lengths, **beside)
        with placed:
            return getattr(stored.hmm, method)(series, self.n_jobs, *options)

    def score(self, X: Any, lengths: Any = None, **beside: Any) -> float:
        """The total log-likelihood. If it is -inf, a warning names the first impossible observation."""
        return self._score(X, lengths, **beside)[0]

    def _score(self, X: Any, lengths: Any, **beside: Any) -> tuple[float, int]:
        stored, series, placed = self._open(X, lengths, **beside)
        impossible = False
        try:
            with placed:
                try:
                    return stored.hmm.score(series, self.n_jobs), len(series)
                except ImpossibleObservation:
                    impossible = True
                    raise
        except InputError as error:
            if not impossible:
                raise
            warnings.warn(str(error), RuntimeWarning, stacklevel=3)
            return -np.inf, len(series)

    def score_samples(self, X: Any, lengths: Any = None, **beside: Any) -> tuple[float, Array]:
        """`score` and `predict_proba` together."""
        return self._apply("probabilities", X, lengths, **beside)

    def predict_proba(self, X: Any, lengths: Any = None, **beside: Any) -> Array:
        """(n, k): each state's probability at each row, given the whole sequence."""
        return self.score_samples(X, lengths, **beside)[1]

    def filter_proba(self, X: Any, lengths: Any = None, **beside: Any) -> Array:
        """(n, k): each state's probability at each row, given only that row and those before it."""
        return self._apply("probabilities", X, lengths, True, **beside)[1]

    def decode(self, X: Any, lengths: Any = None, algorithm: str | None = None, **beside: Any) -> tuple[float, Array]:
        """A log-probability and a state for each row.

        "viterbi" gives the likeliest path, and its probability jointly with the data. "map" gives each row's likeliest
        state, and the sum of the logs of their posterior probabilities.
        """
        algorithm = algorithm or self.algorithm
        if algorithm not in ALGORITHMS:
            raise InputError(f"the algorithm must be 'viterbi' or 'map', not {algorithm!r}")
        log_probability, path = self._apply(ALGORITHMS[algorithm], X, lengths, **beside)
        return log_probability, path.astype(np.intp)

    def predict(self, X: Any, lengths: Any = None, **beside: Any) -> Array:
        """The (n,) states that `decode` finds."""
        return self.decode(X, lengths, **beside)[1]

    def sample(self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None) -> tuple[Any, Array]:
        """One sequence and its states, beginning in `currstate` if that is given."""
        stored = self._stored()
        rng = np.random.default_rng(as_seed(self.random_state if random_state is None else random_state))
        rows, states = stored.hmm.sample(n_samples, rng, currstate)
        return stored.letters.spell(rows, rng) if stored.letters else stored.variables.decode(rows), states

    def get_stationary_distribution(self) -> Array:
        """The (k,) share of rows that each state holds in the long run."""
        return stationary_distribution(self._stored().hmm.params.transitions)

    def aic(self, X: Any, lengths: Any = None, **beside: Any) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self._stored().hmm.n_parameters - 2 * self.score(X, lengths, **beside)

    def bic(self, X: Any, lengths: Any = None, **beside: Any) -> float:
        """The Bayesian information criterion, with the rows as observations. Lower is better."""
        log_likelihood, n_rows = self._score(X, lengths, **beside)
        return self._stored().hmm.n_parameters * float(np.log(n_rows)) - 2 * log_likelihood

    def plot(
        self, X: Any = None, lengths: Any = None, kind: str | None = None, *, ax: Any = None, **beside: Any
    ) -> Any:
        """Draw the states along `X`, or another of the kinds in docs/reports.md, and return the matplotlib axes."""
        from emstep.hmm.view import HmmView

        if X is None:
            return self._view().plot(kind, ax)
        stored, series, placed = self._open(X, lengths, **beside)
        with placed:
            path = stored.hmm.viterbi(series, self.n_jobs)[1]
        tracks = Tracks("X", series, list(map(str, range(len(series.offsets) - 1))), stored.variables, stored.letters)
        return HmmView(stored.hmm, stored.variables, tracks, path, first=0).plot(kind, ax)

    def _view(self) -> "View":
        from emstep.hmm.view import HmmView

        stored = self._stored()
        return HmmView(stored.hmm, stored.variables, first=0)

    def save(self, path: PathLike) -> None:
        """Write a JSON model file, for `emstep.load` and `emstep hmm decode`."""
        write_files({Path(path): hmm_text(self._stored(), estimator=type(self).__name__)})
