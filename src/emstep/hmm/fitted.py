"""A hidden Markov model with its parameters, and what can be asked of it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from emstep.engine import StandardErrors, standard_errors
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.families.columns import Lines
from emstep.hmm import inference
from emstep.hmm.blocks import SeriesBlock, SeriesChunk, cut, gather_rows, pick_likeliest
from emstep.hmm.chain import Chain, sample_states
from emstep.hmm.inference import PreparedHmm
from emstep.hmm.model import CHAIN_NAMES, HmmModel
from emstep.hmm.series import Series
from emstep.latent.fitted import FittedModel
from emstep.latent.labels import Labelled


class FittedHmm(FittedModel):
    """Its methods raise `ImpossibleObservation` at the first row that has probability zero."""

    @cached_property
    def _prepared(self) -> PreparedHmm:
        return PreparedHmm(Chain(*self.params[:2]), self.family.prepare(self.params.emissions))

    def score(self, series: Series, n_jobs: int | None = None) -> float:
        return self._total(series, inference.run_forward, n_jobs)

    def viterbi(self, series: Series, n_jobs: int | None = None) -> tuple[float, Array]:
        """The log-probability of the likeliest path together with the data, and that path."""
        path = np.empty(len(series), np.uint16)
        return self._total(series, partial(inference.best_path, path=path), n_jobs), path

    def probabilities(self, series: Series, n_jobs: int | None = None, filtered: bool = False) -> tuple[float, Array]:
        """The log-likelihood, and each state's probability at each row given all the rows, or those so far."""
        table = np.empty((len(series), self.k))
        fill = partial(inference.state_probabilities, table=table, filtered=filtered)
        return self._total(series, fill, n_jobs), table

    def likeliest_states(
        self, series: Series, n_jobs: int | None = None, filtered: bool = False
    ) -> tuple[float, Array]:
        """The sum over rows of the log of the largest posterior probability, and the state that has it."""
        path = np.empty(len(series), np.uint16)

        def decode(prepared: PreparedHmm, chunk: SeriesChunk) -> float:
            totals = {}

            def visit(block: SeriesBlock, tiles: Array) -> None:
                totals[block.first] = pick_likeliest(tiles, path[block.first : block.first + block.n_rows])

            inference.visit_states(prepared, chunk, visit, filtered)
            return sum(totals.values())

        return self._total(series, decode, n_jobs), path

    def stream_probabilities(self, series: Series, take: Callable[[int, Array], None], filtered: bool = False) -> None:
        """Hand `take` each block's first row and probabilities, in order. It may be taken back to an earlier block."""

        def visit(block: SeriesBlock, tiles: Array) -> None:
            gather_rows(tiles, rows := np.empty((block.n_rows, self.k)))
            take(block.first, rows)

        self._total(series, partial(inference.visit_states, visit=visit, filtered=filtered), n_jobs=1)

    def one_step_on(self, probabilities: Array, series: Series) -> Array:
        """From (n, k) probabilities of the states before each row, those at it."""
        return probabilities @ self.params.transitions

    def sample(self, n_rows: int, rng: np.random.Generator, first_state: int | None = None) -> tuple[Array, Array]:
        """The rows and the states of one sequence."""
        if n_rows < 1:
            raise InputError(f"n_samples must be 1 or more, not {n_rows}")
        if first_state is not None and not 0 <= first_state < self.k:
            raise InputError(f"the first state must be from 0 to {self.k - 1}, not {first_state}")
        start = self.params.start if first_state is None else np.eye(self.k)[first_state]
        states = sample_states(start, self.params.transitions, n_rows, rng)
        return self.family.sample(self.params.emissions, states, rng), states

    def standard_errors(self, series: Series, n_jobs: int | None = None) -> StandardErrors:
        """Given the data that it was fitted to."""
        family = self.family.bind(series.values, series.tally(), self.fixed.difference(CHAIN_NAMES))
        family = self._with_labels(series, family)[0]
        model = HmmModel(family, self.k, len(series), {name: self.by_name()[name] for name in self.fixed}, self.fixed)
        return self.errors_as_shown(standard_errors(model, model.encode(series), self.params, n_jobs))

    def lines(self, params: Any, columns: list[str], **options: Any) -> Lines:
        """For people to read: its own `params`, or others of that shape, such as their errors."""
        return params.lines(self.family, columns, terms=self.roles.design.terms if self.roles.design else (), **options)

    def _with_labels(self, series: Series, family: Any = None) -> tuple[Any, Series]:
        """The family and the series, checked, and with any labels as a last column that the family reads."""
        if (d := series.values.shape[1]) != self.family.n_columns:
            raise InputError(f"the model has {self.family.n_columns} columns, but the data have {d}")
        if not len(series):
            raise InputError("the data have no rows")
        family, own = family or self.family, series.with_labels_as_column()
        return family if own is series else Labelled(family.grouped(self.k)), own

    def _total(self, series: Series, job: Callable[[PreparedHmm, SeriesChunk], float], n_jobs: int | None) -> float:
        family, own = self._with_labels(series)
        try:
            with Workers(n_jobs) as workers:
                return sum(workers.map(partial(job, self._prepared), cut(family, own, self.k)))
        except InputError:
            if n_jobs == 1:
                raise
        return self._total(series, job, n_jobs=1)  # threads may have met a later fault before the first
