"""hmmlearn's conventions: parameters as attributes, letters that name them, priors as concentrations."""

import logging
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from emstep.data.frames import ArraySource, as_seed
from emstep.data.variables import Variables
from emstep.engine import Settings
from emstep.engine.values import Array
from emstep.errors import BadCell, BadRow, InputError
from emstep.families import Family
from emstep.families.catalogue import family_fields, family_from
from emstep.families.given import name_set
from emstep.families.priors import Prior
from emstep.hmm.estimator_base import HmmEstimator
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.fitting import check_states, fit_series, restore_params
from emstep.hmm.formats.model_file import StoredHmm
from emstep.hmm.hmmlearn.monitor import ConvergenceMonitor, conclude, listener
from emstep.hmm.model import HmmPriors
from emstep.hmm.series import Series, offsets_of
from emstep.shell.hooks import refuse_overrides

N_ITER = Settings.max_iter
LOOSEST_TOL = 0.01  # hmmlearn's default, and the most that `tol=None` comes to
# Cells. On so few, chance decides between optima that differ much. On more it matters less, and the pieces of one
# series are better left in order, so that they get the same starts as the whole.
MOST_REORDERED = 1000
HOOKS = frozenset(
    """_accumulate_sufficient_statistics _accumulate_sufficient_statistics_log _accumulate_sufficient_statistics_scaling
    _check _compute_likelihood _compute_log_likelihood _compute_log_weighted_gaussian_densities _compute_lower_bound
    _compute_posteriors_log _compute_posteriors_scaling _decode_map _decode_viterbi _do_estep _do_mstep _estep_begin
    _fit_log _fit_scaling _generate_sample_from_state _get_n_fit_scalars_per_param _init
    _initialize_sufficient_statistics _needs_init""".split()  # noqa: SIM905
)
DEFINING = ("n_components", "covariance_type", "n_mix", "n_trials")  # arguments that shape the model
SHARED_ARGUMENTS = """n_components: The number of states, k.
        startprob_prior, transmat_prior: Dirichlet concentrations of 1 or more: numbers, or of shape (k,) and (k, k).
        algorithm: How `predict` and `decode` choose states: "viterbi" or "map".
        random_state: A seed or generator for the starts and for `sample`.
        n_iter: The most updates.
        tol: Stop when the log-likelihood left to gain is less than this. By default 1e-9 to 0.01, by the data's size.
        verbose: Print each update.
        params: The parameters that `fit` updates, by letter: s for `startprob_`, t for `transmat_`, and those above.
        init_params: The parameters that `fit` starts by itself. The others start from the attributes as you set them.
        implementation: "log" or "scaling". Both give the same exact result.
        fixed: Names of attributes to keep as set, such as ["transmat"].
        n_init: Starts to race. By default as many as the problem needs; 1 is a single start.
        accelerate: False takes plain EM steps, which equal hmmlearn's.
        n_jobs: Threads; by default, every core."""


class HmmlearnBase(HmmEstimator):
    LETTERS: ClassVar[dict[str, tuple[str, str]]] = {"s": ("startprob_", "start"), "t": ("transmat_", "transitions")}
    """For each letter of `params`, the attribute and emstep's name for the parameter."""

    n_components: int
    n_features: Any
    startprob_prior: Any
    transmat_prior: Any
    n_iter: int
    tol: float | None
    verbose: bool
    params: str
    init_params: str
    implementation: str
    fixed: Iterable[str]
    n_init: int | None
    accelerate: bool

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared arguments}", SHARED_ARGUMENTS)

    @abstractmethod
    def _family(self, series: Series | None) -> Family:
        """For fitting `series`; or for the attributes as they stand."""

    @abstractmethod
    def _prior(self, family: Any, n_columns: int) -> Prior: ...

    @abstractmethod
    def _n_columns(self) -> int:
        """The number of columns that the attributes imply."""

    def _options_of(self, family: Family) -> dict[str, Any]:
        """The constructor's arguments that a saved family stands for."""
        return {}

    def _get(self, attribute: str) -> Any:
        return getattr(self, attribute, None)

    def _set(self, attribute: str, value: Any) -> None:
        setattr(self, attribute, value)

    @property
    def monitor_(self) -> Any:
        if "_monitor" not in vars(self):
            self._monitor = ConvergenceMonitor(None, 0, False)
            self._copied: dict[str, Any] = {name: getattr(self._monitor, name) for name in ("tol", "n_iter", "verbose")}
        for name, copied in list(self._copied.items()):
            if getattr(self._monitor, name) != copied:  # the user has set it
                del self._copied[name]
                continue
            self._copied[name] = LOOSEST_TOL if name == "tol" and self.tol is None else getattr(self, name)
            setattr(self._monitor, name, self._copied[name])
        return self._monitor

    @monitor_.setter
    def monitor_(self, monitor: Any) -> None:
        self._monitor, self._copied = monitor, {}

    def _tol(self) -> float | None:
        monitor = self.monitor_
        return self.tol if "tol" in self._copied else monitor.tol

    def _check(self) -> None:
        """Raise unless the attributes make a model. Like `_init`, it is private in hmmlearn, but widely called."""
        self._stored()

    def _init(self, X: Any, lengths: Any = None) -> None:
        """Set the attributes in `init_params` to starting values."""
        self._fit(X, lengths, replace(self._settings(), max_iter=0, n_init=1))

    def fit(self, X: Any, lengths: Any = None) -> Self:
        """Fit to the (n, d) rows of all sequences, one after another. `lengths` says how many rows each has."""
        return self._fit(X, lengths, self._settings())

    def _fit(self, X: Any, lengths: Any, settings: Settings) -> Self:
        refuse_overrides(self, HOOKS, "hmmlearn")
        check_states(self.n_components)
        if self.implementation not in ("log", "scaling"):
            raise InputError(f"implementation must be 'log' or 'scaling' (they are alike), not {self.implementation!r}")
        source = ArraySource(X)
        series, variables = self._series(X, source, lengths), Variables(source.names)
        start, fixed = self._start_and_fixed()
        family, k = self._family(series), self.n_components
        chain = self._pseudocounts("startprob_prior", (k,)), self._pseudocounts("transmat_prior", (k, k))
        priors = HmmPriors(*chain, self._prior(family, series.values.shape[1]))
        with variables.placed(source):
            if unset := fixed - start.keys():
                first = fit_series(family, k, series, start=start, settings=replace(settings, max_iter=0, n_init=1))
                start |= {n: v for n, v in first.by_name().items() if n in unset}
            settings = replace(settings, callback=listener(self.monitor_))
            per_row = None if self._tol() is None else settings.tol / len(series)
            fit = partial(
                fit_series, family, k, start=start, fixed=fixed, priors=priors, tol=per_row, settings=settings
            )
            try:
                hmm = fit(_in_canonical_order(series))
            except (BadCell, BadRow):
                hmm = fit(series)  # fails alike, and names the row as the user counts them
        assert hmm.fit is not None
        conclude(self.monitor_, hmm.fit, listened=settings.callback is not None)
        self._keep(StoredHmm(hmm, variables, source.named))
        self._adopt_fit(hmm, settings)
        return self

    def _start_and_fixed(self) -> tuple[dict[str, Any], set[str]]:
        names = {
            alias: name for attribute, name in self.LETTERS.values() for alias in (name, attribute, attribute[:-1])
        }
        held = sorted(name_set(self.fixed))
        if unknown := [name for name in held if name not in names]:
            known = ", ".join(attribute[:-1] for attribute, _ in self.LETTERS.values())
            raise InputError(f"this model has no parameter {unknown[0]!r}; it has {known}")
        start, fixed = {}, {names[name] for name in held}
        for letter, (attribute, name) in self.LETTERS.items():
            if (value := self._get(attribute)) is None:
                continue
            if letter not in self.init_params or name in fixed:
                has_prior = letter in "ew" and np.any(np.greater(getattr(self, f"{attribute}prior", 1), 1))
                is_raised = has_prior and letter in self.params and name not in fixed  # a zero would stay zero
                start[name] = np.where(np.equal(value, 0), 1e-300, value) if is_raised else value
            elif value is not getattr(self, "_learned", {}).get(attribute):
                message = "%s was set, but will be overwritten because init_params has %r in it"
                logging.getLogger("emstep").warning(message, attribute, letter)
        return start, fixed | {name for letter, (_, name) in self.LETTERS.items() if letter not in self.params}

    def _settings(self) -> Settings:
        tol = Settings.tol if (given := self._tol()) is None else max(given, 0)
        n_iter = self.n_iter if "n_iter" in self._copied else min(self.n_iter, self.monitor_.n_iter)
        seed = as_seed(self.random_state)
        return Settings(tol, n_iter, self.accelerate, self.n_init, seed=seed, n_jobs=self.n_jobs)

    def _pseudocounts(self, name: str, shape: tuple[int, ...]) -> Array:
        concentrations = self._spread(name, shape)
        if concentrations.min() < 1:
            raise InputError(
                f"{name} holds Dirichlet concentrations, each 1 plus a pseudocount; below 1 the fit has no maximum. "
                "To give starting values, set the attribute and leave its letter out of init_params"
            )
        return concentrations - 1

    def _spread(self, name: str, shape: tuple[int, ...], least: float = -np.inf) -> Array:
        try:
            values = np.broadcast_to(np.asarray(getattr(self, name), float), shape)
        except (TypeError, ValueError):
            raise InputError(f"{name} must be a number, or an array that fits the shape {shape}") from None
        if not (np.isfinite(values) & (values >= least)).all():
            raise InputError(f"{name} must be finite" + (f" and at least {least:g}" if least > -np.inf else ""))
        return values

    def _keep(self, stored: StoredHmm) -> None:
        values = stored.hmm.by_name()
        for attribute, name in self.LETTERS.values():
            self._set(attribute, np.array(values[name]))
        self._learned = {attribute: self._get(attribute) for attribute, _ in self.LETTERS.values()}
        self._columns = stored.variables.columns if stored.named else None
        self.n_features = stored.hmm.family.n_columns
        self.__dict__.pop("_cached", None)
        self._as_fitted = self._fingerprint()

    def _restore(self, stored: StoredHmm) -> Self:
        self.set_params(**self._options_of(stored.hmm.family))
        self._keep(stored)
        self._set_result(stored.hmm)
        self._stored()
        return self

    def _fingerprint(self) -> list[Any]:
        """The bytes of all that defines the model, since users both replace attributes and edit them in place."""
        names = [*DEFINING, *(attribute for attribute, _ in self.LETTERS.values())]
        arrays = (np.asarray(value) for value in map(self._get, names) if value is not None)
        return [(array.shape, array.dtype, array.tobytes()) for array in arrays]

    def _stored(self) -> StoredHmm:
        """Checking the attributes costs more than scoring a short sequence, so it is done only after a change."""
        fingerprint, cached = self._fingerprint(), getattr(self, "_cached", None)
        if cached is None or cached[0] != fingerprint:
            self._cached = cached = fingerprint, self._assemble(fingerprint == getattr(self, "_as_fitted", None))
        return cached[1]

    def _assemble(self, as_fitted: bool) -> StoredHmm:
        refuse_overrides(self, HOOKS, "hmmlearn")
        values = {name: self._get(attribute) for attribute, name in self.LETTERS.values()}
        if unset := [attribute for attribute, name in self.LETTERS.values() if values[name] is None]:
            raise NotFittedError(f"This {type(self).__name__} has no {unset[0]}: call fit, or set it")
        d, k = self._n_columns(), self.n_components
        family = family_from(family_fields(self._family(None)), d)
        params, n_parameters = restore_params(family, k, values), k * k - 1 + family.n_parameters(k)
        fitted = self.result_ if as_fitted else FittedHmm(family, params)
        hmm = replace(fitted, family=family, params=params, n_parameters=n_parameters)
        columns = getattr(self, "_columns", None)
        named = columns is not None and len(columns) == d
        return StoredHmm(hmm, Variables(list(columns or ()) if named else [f"V{j + 1}" for j in range(d)]), named)

    def _read(self, stored: StoredHmm, X: Any, lengths: Any) -> tuple[Series, AbstractContextManager[None]]:
        source = ArraySource(X)
        own = stored.variables.columns
        if source.named and stored.named and source.names != own and sorted(source.names) == sorted(own):
            raise InputError(f"columns are matched by position, so put those of X in the model's order: {own}")
        return self._series(X, source, lengths), Variables(source.names).placed(source)

    def _series(self, X: Any, source: ArraySource, lengths: Any) -> Series:
        return Series(source.numbers(source.names), offsets_of(lengths, source.n_rows))


def _in_canonical_order(series: Series) -> Series:
    """Random starts depend on the order of the sequences, and the fit should not."""
    lengths = np.diff(series.offsets)
    if len(lengths) < 2 or len(series) * series.values.shape[1] > MOST_REORDERED or not lengths.all():
        return series
    sums = np.nansum(series.values, axis=1) if series.codes is None else series.codes.astype(float)
    within = np.arange(len(series)) - series.offsets[:-1].repeat(lengths)
    order = np.lexsort((np.add.reduceat(sums * np.sqrt(within + 2), series.offsets[:-1]), lengths))
    offsets = np.append(0, lengths[order].cumsum())
    rows = np.arange(len(series)) + (series.offsets[order] - offsets[:-1]).repeat(lengths[order])
    if series.codes is None:
        return Series(series.values[rows], offsets)
    return Series(series.values, offsets, series.codes[rows])
