"""A fitted mixture, and what can be asked of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from emstep.data.blocks import Blocks
from emstep.data.dataset import Dataset
from emstep.data.scratch import array_beside
from emstep.engine import StandardErrors, standard_errors
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import BadRow, InputError
from emstep.kernels.tiles import from_tiles
from emstep.latent.fitted import FittedModel
from emstep.latent.posterior import SMALLEST, normalise
from emstep.mixture.model import MixtureModel, MixtureParams
from emstep.mixture.rows import usable_rows

BELOW_ROUNDING = -37.0  # the log of a responsibility that is lost when added to 1


@dataclass(frozen=True)
class FittedMixture(FittedModel):
    """Its methods take (n, d) `values`, and use `n_jobs` threads."""

    params: MixtureParams

    @cached_property
    def portable(self) -> "FittedMixture":
        """Without the history, which a worker has no use for."""
        return replace(self, fit=None, candidates=())

    def entropies(self, values: Array, n_jobs: int | None = None) -> Array:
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
        self, values: Array | Dataset, weights: Array | None = None, n_jobs: int | None = None
    ) -> StandardErrors:
        """Given the data that it was fitted to."""
        data = usable_rows(self.family, Dataset.of(values, weights), self.k, fewest=1)
        family = self.family.bind(data.response, data.weights, self.fixed - {"weights"})
        model = MixtureModel(family, self.k, data.total_weight, fixed=self.fixed & {"weights"})
        return standard_errors(model, model.encode(data), self.params, n_jobs)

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
        cutoff: float = BELOW_ROUNDING,
        impossible_ok: bool = False,
    ) -> Array:
        """`pick(responsibilities, log-likelihoods)`, from tiles to tiles, over the table block by block."""
        if values.shape[1] != self.family.n_columns:
            raise InputError(f"the model has {self.family.n_columns} columns, but the data have {values.shape[1]}")
        log_weights, prepared = self._prepared
        blocks = Blocks(self.family, Dataset(values), self.k)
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
