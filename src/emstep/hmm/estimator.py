"""Hidden Markov models of any family as an estimator."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from emstep.data.dask.bags import first_sequences
from emstep.data.dask.workers import is_dask
from emstep.data.fasta import read_fasta
from emstep.data.frames import as_seed, known_columns, learn_columns, remember_columns
from emstep.data.sequences import Alphabet, Sequences, from_texts
from emstep.engine import Settings, StandardErrors
from emstep.errors import InputError
from emstep.families import Categorical, Family
from emstep.hmm.dask_bags import letters_on_workers, tables_on_workers
from emstep.hmm.estimator_base import HmmEstimator
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.fitting import fit_series, select_states
from emstep.hmm.formats.model_file import KIND, StoredHmm, hmm_from
from emstep.hmm.formats.tracks import Tracks, letter_tracks
from emstep.hmm.hmmlearn import classes as hmmlearn_shaped
from emstep.hmm.model import HmmPriors
from emstep.hmm.series import RemoteSeries, Series, offsets_of
from emstep.shell.estimator import as_family


class HMM(HmmEstimator):
    """`n_components` hidden states that emit from `family`: one of `emstep.families`, or its name.

    `n_components` may be several numbers to choose from by BIC, or None to search. `start` gives starting values by
    name, `fixed` names those to hold, and `pseudocount` is added to each count behind a probability. `tol` is the
    log-likelihood per row that may be left ungained. Each parameter becomes an attribute: `start_`, `transitions_`,
    `means_` and so on. In place of a table, a categorical model takes a FASTA file or a list of sequences, whose
    letters depend on the letter before them if `order` is 1.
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
        tol: float | None = None,
        max_iter: int = Settings.max_iter,
        n_init: int | None = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.family, self.n_components, self.order = family, n_components, order
        self.start, self.fixed, self.pseudocount = start, fixed, pseudocount
        self.tol, self.max_iter, self.n_init, self.accelerate = tol, max_iter, n_init, accelerate
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(self, X: Any, lengths: Any = None) -> Self:
        family, letters, bag = as_family(self.family), None, X if is_dask(X) else None
        series: Series | RemoteSeries
        placed: AbstractContextManager[None]
        if bag is not None:
            if lengths is not None:
                raise InputError("a bag has one item per sequence; leave `lengths` out")
            X = first_sequences(bag)
        if _holds_letters(X):
            if not isinstance(family, Categorical):
                raise InputError(f"sequences of letters need the categorical family, not {family.name}")
            tracks = _letter_tracks(X, lengths, None, self.order)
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
            series = Series(variables.read(source), offsets_of(lengths, source.n_rows))
            placed = variables.placed(source)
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
            hmm = self._fit(family, series, settings)
        self._keep(StoredHmm(hmm, variables, letters is not None or hasattr(self, "feature_names_in_"), letters))
        self._adopt_fit(hmm, settings)
        return self

    def _fit(self, family: Family, series: Series | RemoteSeries, settings: Settings) -> FittedHmm:
        k, priors = self.n_components, HmmPriors.flat(self.pseudocount)
        if k is not None and not isinstance(k, Iterable):
            return fit_series(
                family, k, series, start=self.start, fixed=self.fixed, priors=priors, tol=self.tol, settings=settings
            )
        if self.start or self.fixed:
            raise InputError("start and fixed need a single number of states")
        return select_states(family, None if k is None else list(k), series, priors, self.tol, settings)

    def _keep(self, stored: StoredHmm) -> None:
        self._kept, self.variables_, hmm = stored, stored.variables, stored.hmm
        self.n_components_, self.candidates_ = hmm.k, list(hmm.candidates)
        self._set_parameters(hmm.params.by_name(hmm.family.export), stored.variables)

    def restore(self, stored: StoredHmm) -> Self:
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
            tracks = _letter_tracks(X, lengths, stored.letters.alphabet, stored.letters.order)
            return tracks.series, tracks.placed()
        source = known_columns(self, stored.variables, X)
        series = Series(stored.variables.read(source), offsets_of(lengths, source.n_rows))
        return series, stored.variables.placed(source)

    def standard_errors(self, X: Any, lengths: Any = None) -> StandardErrors:
        """Given the data of the fit. `.errors` maps each parameter's name to an array shaped like its attribute."""
        result = self._apply(FittedHmm.standard_errors, X, lengths)
        return replace(result, errors=result.errors.by_name(self.result_.family.export))


def _holds_letters(X: Any) -> bool:
    if isinstance(X, (str, os.PathLike, Sequences, Mapping)):
        return True
    first = X[0] if isinstance(X, (list, tuple)) and X else None
    return isinstance(first, (str, bytes)) or hasattr(first, "reverse_complement")


def _letter_tracks(X: Any, lengths: Any, alphabet: Alphabet | None, order: int) -> Tracks:
    if lengths is not None:
        raise InputError("sequences of letters have their own lengths; leave `lengths` out")
    if isinstance(X, (str, os.PathLike)):
        if isinstance(X, str) and X.isalpha() and not os.path.exists(X):
            raise InputError("a string is taken for the name of a FASTA file; put a single sequence in a list")
        return letter_tracks(os.fspath(X), [read_fasta(X, alphabet)], order)
    sequences = X if isinstance(X, Sequences) else from_texts(X, alphabet)
    if alphabet is not None and sequences.alphabet.size != alphabet.size:
        raise InputError(f"the model is for {alphabet.name}, but the sequences are {sequences.alphabet.name}")
    if len(sequences) > 1 and np.max(sequences.lengths) == 1:
        raise InputError("each string is taken for a whole sequence; join the letters, or give a column of labels")
    return letter_tracks("X", [sequences], order)


def hmm_estimator(document: dict[str, Any]) -> HmmEstimator:
    """Of the class that saved the file."""
    stored = hmm_from(document)
    if document.get("estimator") in hmmlearn_shaped.CLASSES:
        return hmmlearn_shaped.CLASSES[document["estimator"]](stored.hmm.k).restore(stored)
    return HMM(stored.hmm.family, stored.hmm.k, order=stored.letters.order if stored.letters else 0).restore(stored)


BUILDERS: dict[str, Callable[[dict[str, Any]], HmmEstimator]] = {KIND: hmm_estimator}


(load_hmm,) = BUILDERS.values()
