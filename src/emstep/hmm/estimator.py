"""Hidden Markov models of any family as an estimator."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from emstep.data.dask.bags import first_sequences
from emstep.data.dask.workers import is_dask
from emstep.data.frames import as_seed, known_columns, learn_columns, remember_columns
from emstep.data.variables import Variables
from emstep.engine import Settings, StandardErrors
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family
from emstep.hmm.covariates import bound_roles, with_roles
from emstep.hmm.domains import search_for
from emstep.hmm.estimator_base import HmmEstimator
from emstep.hmm.fitting import fit_series
from emstep.hmm.forecasts import forecast, pseudo_residuals
from emstep.hmm.formats.inputs import FASTA, SeriesInput, holds_letters
from emstep.hmm.formats.model_file import StoredHmm, hmm_from
from emstep.hmm.hmmlearn import classes as hmmlearn_shaped
from emstep.hmm.model import HmmPriors
from emstep.hmm.on_dask import letters_on_workers, tables_on_workers
from emstep.hmm.profiles import chain_profile
from emstep.hmm.series import Series, offsets_of, stacked
from emstep.shell.coefficients import Coefficient, coefficient_table
from emstep.shell.estimator import as_family
from emstep.shell.estimator_roles import SideColumns


class HMM(HmmEstimator):
    """A hidden Markov model of any family, as an estimator. States count from 0.

    Each fitted parameter is an attribute: `start_` (k,), `transitions_` (k, k), `means_` (k, d) and so on.

    Args:
        family: What the states emit: one of `emstep.families`, or its name.
        n_components: The number of states, several to choose from by BIC, or None to search.
        start: Starting values, by the parameters' names.
        fixed: The names of parameters to hold at their starting values.
        pseudocount: Added to each count behind a probability.
        order: For sequences of letters, 1 lets a letter depend on the one before it.
        predictors: Columns of X, by name or position, on which each state's mean is regressed (docs/regression.md).
        lags: Regress each state's mean on this many earlier rows as well.
        tol: The log-likelihood per row that may be left ungained.
        max_iter: The most updates.
        n_init: Starts to race. By default as many as the problem needs; 1 is a single start.
        accelerate: False takes plain EM steps.
        n_jobs: Threads; by default, every core.
        random_state: A seed or generator for the starts and for `sample`.

    >>> calls = [[1], [0], [2], [1], [21], [18], [21]]
    >>> HMM("poisson", 2, random_state=0).fit(calls).predict(calls).tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        family: Family | str = "gaussian",
        n_components: int | Sequence[int] | None = 1,
        *,
        start: Mapping[str, Any] | None = None,
        fixed: Iterable[str] = (),
        pseudocount: float = 0.0,
        order: int = 0,
        predictors: Sequence[str | int] | None = None,
        lags: int = 0,
        tol: float | None = None,
        max_iter: int = Settings.max_iter,
        n_init: int | None = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.family, self.n_components, self.order = family, n_components, order
        self.predictors, self.lags = predictors, lags
        self.start, self.fixed, self.pseudocount = start, fixed, pseudocount
        self.tol, self.max_iter, self.n_init, self.accelerate = tol, max_iter, n_init, accelerate
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(self, X: Any, lengths: Any = None, *, covariates: Any = None, labels: Any = None) -> Self:
        """Fit to the (n, d) rows of all sequences, one after another. `lengths` says how many rows each has.

        `X` may also be a list or a Dask bag of sequences; or, for letters, a FASTA file or a list of strings.

        `covariates` and `labels` are names of columns of `X`, or arrays or frames with a row for each of its own. The
        move into each row is a multinomial logit of its covariates, with coefficients `log_odds_`. `labels` are known
        states, with None, NaN or -1 where unknown; there is then a state for each of `classes_`.
        """
        X, lengths = stacked(X, lengths)
        side = SideColumns.for_fit(X, covariates, labels)
        X, roles, k = side.X, bound_roles(side, side.roles), self.n_components
        if roles and is_dask(X):
            raise InputError("a Dask bag takes no covariates or labels; use `fit_hmm` with `workers` or `scheduler`")
        family, letters, bag = as_family(self.family), None, X if is_dask(X) else None
        placed: AbstractContextManager[None]
        if bag is not None:
            if lengths is not None:
                raise InputError("a bag has one item per sequence; leave `lengths` out")
            X = first_sequences(bag)
        if _holds_letters(X):
            if self.predictors is not None or self.lags:
                raise InputError("sequences of letters take no predictors or lags; order=1 looks one letter back")
            if not family.reads_labels:
                raise InputError(f"sequences of letters need the categorical family, not {family.name}")
            tracks = SeriesInput(X, lengths=lengths, kind=FASTA).letters(None, self.order)
            assert tracks.letters is not None
            letters, variables, series, placed = tracks.letters, tracks.variables, tracks.series, tracks.placed()
            family = letters.family()
            if bag is not None:
                series, placed = letters_on_workers(bag, letters), nullcontext()
        elif self.order:
            raise InputError("order 1 is for a FASTA file or a list of sequences, not for a table")
        elif bag is not None:
            family, variables, source, series = tables_on_workers(self, family, bag, X[0])
            placed = variables.placed(source)
        else:
            family, variables, source = learn_columns(self, family, X)
            series = _series(variables, source, lengths)
            placed = variables.placed(source)
        if roles:
            side.check_length(len(series))
            series = with_roles(series, side, roles, family.lags)
        seed = as_seed(self.random_state)
        settings = Settings(
            Settings.tol if self.tol is None else self.tol,
            self.max_iter,
            self.accelerate,
            self.n_init,
            seed=seed,
            n_jobs=self.n_jobs,
        )
        with placed:
            priors = HmmPriors.flat(self.pseudocount)
            hmm = fit_series(
                family,
                None if roles.labels and k == 1 else k,
                series,
                start=self.start,
                fixed=self.fixed,
                priors=priors,
                roles=roles,
                tol=self.tol,
                settings=settings,
                search=search_for(letters),
            )
        self._keep(StoredHmm(hmm, variables, letters is not None or hasattr(self, "feature_names_in_"), letters))
        self._adopt_fit(hmm, settings)
        return self

    def _keep(self, stored: StoredHmm) -> None:
        self._kept, self.variables_, hmm = stored, stored.variables, stored.hmm
        self.n_components_, self.candidates_ = hmm.k, list(hmm.candidates)
        self.dwell_times_, self.stationary_ = chain_profile(hmm).values()
        self._set_attributes(hmm.by_name(), stored.variables)
        self._set_roles(hmm)

    def _restore(self, stored: StoredHmm) -> Self:
        if stored.letters is None:
            remember_columns(self, stored.variables, stored.named)
        self._keep(stored)
        self._set_result(stored.hmm)
        return self

    def _stored(self) -> StoredHmm:
        check_is_fitted(self, "result_")
        return self._kept

    def _read(self, stored: StoredHmm, X: Any, lengths: Any) -> tuple[Series, AbstractContextManager[None]]:
        if _holds_letters(X) != (stored.letters is not None):
            raise InputError(f"this model was fitted to {'sequences of letters' if stored.letters else 'a table'}")
        if stored.letters is not None:
            tracks = SeriesInput(X, lengths=lengths, kind=FASTA).read_for(stored)
            return tracks.series, tracks.placed()
        source = known_columns(self, stored.variables, X)
        series = _series(stored.variables, source, lengths)
        return series, stored.variables.placed(source)

    def standard_errors(self, X: Any, lengths: Any = None, **beside: Any) -> StandardErrors:
        """Given the data of the fit. `.errors` maps each parameter's name to an array shaped like its attribute."""
        result = self._errors(X, lengths, **beside)
        return replace(result, errors=result.errors.by_name(self.result_.family.export))

    def pseudo_residuals(self, X: Any, lengths: Any = None, **beside: Any) -> Array:
        """(n, d): each cell's normal quantile in its forecast from the rows before; NaN if missing or unordered."""
        stored, series, placed = self._open(X, lengths, **beside)
        with placed:
            found = pseudo_residuals(stored.hmm, series, self.n_jobs)
        return found[:, : found.shape[1] - len(stored.variables.lags)]

    def forecast(self, X: Any, lengths: Any = None, *, n_steps: int = 1) -> dict[str, Array]:
        """For `n_steps` after each sequence in turn: the (rows, k) `probabilities` of the states, and for each column
        NAME its `NAME_mean` and the ends of a 95% interval, `NAME_low` and `NAME_high`.
        """
        stored, series, placed = self._open(X, lengths)
        with placed:
            states, columns = forecast(stored.hmm, stored.variables, series, n_steps, self.n_jobs)
        return {"probabilities": states, **columns}

    def coefficient_table(self, X: Any, lengths: Any = None, **beside: Any) -> list[Coefficient]:
        """Given the data of the fit: each coefficient of each state, with its error, 95% interval and p-value."""
        hmm, errors = self._stored().hmm, self._errors(X, lengths, **beside).errors
        return coefficient_table(
            *(hmm.lines(own, self.variables_.columns, first=0) for own in (hmm.params, errors)), first=0
        )

    def _errors(self, X: Any, lengths: Any, **beside: Any) -> StandardErrors:
        beside |= {"with_labels": True} if self._stored().hmm.roles else {}
        return self._apply("standard_errors", X, lengths, **beside)


def _series(variables: Variables, source: Any, lengths: Any) -> Series:
    offsets = offsets_of(lengths, source.n_rows)
    return Series(variables.fill_lags(variables.read(source), offsets), offsets)


def _holds_letters(X: Any) -> bool:
    return isinstance(X, (str, os.PathLike)) or holds_letters(X)


def load_hmm(document: dict[str, Any]) -> HmmEstimator:
    """A fitted estimator, of the class that saved the file."""
    stored = hmm_from(document)
    if document.get("estimator") in hmmlearn_shaped.CLASSES:
        return hmmlearn_shaped.CLASSES[document["estimator"]](stored.hmm.k)._restore(stored)
    return HMM(stored.hmm.family, stored.hmm.k, order=stored.letters.order if stored.letters else 0)._restore(stored)
