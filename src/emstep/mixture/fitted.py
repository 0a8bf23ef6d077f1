"""A fitted mixture, and what can be asked of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import log
from typing import Any

import numpy as np

from emstep.data.dataset import Blocks, Rows, Table, usable_rows
from emstep.data.scratch import array_beside
from emstep.data.streaming import as_table
from emstep.engine import Fit, StandardErrors, standard_errors
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import BadRow, InputError
from emstep.families import Family
from emstep.kernels.tiles import from_tiles
from emstep.latent.posterior import SMALLEST, normalise
from emstep.mixture.model import MixtureModel, MixtureParams

NOT_IDENTIFIED = "Not identified"


@dataclass(frozen=True)
class FittedMixture:
    family: Family
    params: MixtureParams
    log_likelihood: float
    converged: bool
    n_rows: float
    """The total weight of the rows that it was fitted to."""
    fixed: frozenset[str] = frozenset()
    fit: Fit | None = field(default=None, repr=False)
    """None for a mixture read from a file."""
    notes: tuple[str, ...] = ()
    """What a user must know before relying on it."""

    @property
    def identified(self) -> bool:
        """False if the model has more parameters than such data can ever determine."""
        return not any(note.startswith(NOT_IDENTIFIED) for note in self.notes)

    @property
    def k(self) -> int:
        return len(self.params.weights)

    @property
    def n_parameters(self) -> int:
        return self.family.n_parameters(self.k, self.fixed) + (0 if "weights" in self.fixed else self.k - 1)

    @property
    def bic(self) -> float:
        return self.n_parameters * log(self.n_rows) - 2 * self.log_likelihood

    @cached_property
    def portable(self) -> "FittedMixture":
        """Without the history, which a worker has no use for."""
        return replace(self, fit=None)

    def doubts(self, values: Array, n_jobs: int | None = None) -> Array:
        """What each row adds to BIC to make ICL (Biernacki, Celeux & Govaert 2000)."""
        return self._by_row(
            values, n_jobs, (), float, lambda tiles, _: -2 * np.log(tiles.max(1, keepdims=True) + 1e-300)
        )

    def labels(self, values: Array, n_jobs: int | None = None) -> Array:
        return self._by_row(values, n_jobs, (), np.intp, lambda tiles, _: tiles.argmax(1, keepdims=True), cutoff=-1e-9)

    def probabilities(self, values: Array, n_jobs: int | None = None) -> Array:
        return self._by_row(values, n_jobs, (self.k,), float, lambda tiles, _: tiles, cutoff=SMALLEST)

    def log_densities(self, values: Array, n_jobs: int | None = None) -> Array:
        return self._by_row(values, n_jobs, (), float, lambda _, by_row: by_row, impossible_ok=True)

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows and their components, in the order of the components."""
        labels = np.arange(self.k).repeat(rng.multinomial(n_rows, self.params.weights))
        return self.family.sample(self.params.components, labels, rng), labels

    def standard_errors(
        self, values: Array | Table, weights: Array | None = None, n_jobs: int | None = None
    ) -> StandardErrors:
        """Given the data that it was fitted to."""
        table = usable_rows(self.family, as_table(self.family, values, weights, self.k), 1)
        family = self.family.bind(table.values, table.weights, self.fixed - {"weights"})
        rows = Rows.of(table, family, self.k)
        model = MixtureModel(family, self.k, rows.total_weight, hold_weights="weights" in self.fixed)
        return standard_errors(model, rows, self.params, n_jobs)

    @cached_property
    def _prepared(self) -> tuple[Array, Any]:
        return MixtureModel(self.family, self.k, self.n_rows).prepare(self.params)

    def _by_row(
        self,
        values: Array,
        n_jobs: int | None,
        shape: tuple[int, ...],
        dtype: Any,
        pick: Callable[[Array, Array], Array],
        cutoff: float = -37.0,
        impossible_ok: bool = False,
    ) -> Array:
        """`pick(responsibilities, log-likelihoods)`, from tiles to tiles, over the table block by block."""
        if values.shape[1] != self.family.n_columns:
            raise InputError(f"the model has {self.family.n_columns} columns, but the data have {values.shape[1]}")
        log_weights, prepared = self._prepared
        blocks = Blocks(self.family, values, None, self.k)
        result = array_beside(values, (len(values), *shape), dtype)

        def fill(index: int) -> None:
            block, rows = blocks[index], blocks.rows(index)
            tiles, _ = self.family.evaluate(prepared, block.cells)
            log_likelihood, by_row = normalise(tiles, log_weights, block.weights, cutoff)
            if not (impossible_ok or log_likelihood > -np.inf):
                raise BadRow(rows.start + by_row.argmin(), "it has probability zero in every component")
            result[rows] = from_tiles(pick(tiles, by_row), block.n_rows).reshape(-1, *shape)

        with Workers(n_jobs) as workers:
            workers.map(fill, range(len(blocks)))
        return result
