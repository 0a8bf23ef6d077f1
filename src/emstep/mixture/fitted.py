"""A fitted mixture, and what can be asked of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from emstep.data.dataset import Dataset
from emstep.data.scratch import array_beside
from emstep.engine import Fit, StandardErrors, standard_errors
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import BadRow, InputError
from emstep.families import Family
from emstep.families.columns import Lines
from emstep.kernels.tiles import from_tiles
from emstep.latent.fitted import FittedModel
from emstep.latent.logit import LOG_ODDS, SEPARATION, Logit
from emstep.latent.posterior import SMALLEST
from emstep.latent.roles import GUIDED_VERSION
from emstep.mixture.guided import GuidedMixture, mixture_model
from emstep.mixture.model import MixtureModel
from emstep.mixture.noise import NOISE, Noise
from emstep.mixture.rows import usable_rows

BELOW_ROUNDING = -37.0  # the log of a responsibility that is lost when added to 1


Rows = Array | Dataset


@dataclass(frozen=True)
class FittedMixture(FittedModel):
    """Its methods take (n, d) `values`, or the dataset that its `roles` read, and use `n_jobs` threads."""

    noise: Noise | None = None

    @classmethod
    def of(cls, model: Any, fit: Fit) -> Self:
        fitted = super().of(model, fit)
        if not isinstance(model, GuidedMixture):
            return fitted
        family = model.family.family if model.roles.labels else model.family  # type: ignore[attr-defined]
        return replace(fitted, family=family, roles=model.roles, noise=model.noise)

    def checked_on(self, data: Dataset) -> Self:
        """With a note if the covariates of the rows at hand separate the clusters."""
        separated = self.roles.design and self._judged_logit(data).diverging is not None
        return replace(self, notes=(*self.notes, SEPARATION)) if separated else self

    def _judged_logit(self, data: Dataset) -> Logit:
        assert self.roles.design is not None
        logit = Logit(self.params.shares.shape, self.roles.design, held=LOG_ODDS in self.fixed)
        return logit.judged(self.params.log_odds, data.get("covariates"), data.arrays.get("weights", 1.0))

    @property
    def k(self) -> int:
        return len(self.params.weights)

    @cached_property
    def portable(self) -> "FittedMixture":
        """Without the history, which a worker has no use for."""
        return replace(self, fit=None, candidates=())

    def lines(self, params: Any, columns: list[str]) -> Lines:
        """For people to read: its own `params`, or others of that shape, such as their errors."""
        return params.lines(self.family, columns, self.roles.design.terms if self.roles.design else ())

    def fields(self) -> dict[str, Any]:
        noise = {"format_version": GUIDED_VERSION, "noise_log_widths": self.noise.log_widths} if self.noise else {}
        return super().fields() | noise

    def entropies(self, values: Rows, n_jobs: int | None = None) -> Array:
        """What each row adds to BIC to make ICL (Biernacki, Celeux & Govaert 2000). A subject's rows share its own."""
        own = self._by_row(
            values, n_jobs, (), float, lambda tiles, _: -2 * np.log(tiles.max(1, keepdims=True) + 1e-300)
        )
        if isinstance(values, Dataset) and values.offsets is not None:
            lengths = np.diff(values.offsets)
            own[values.arrays.get("position", slice(None))] /= lengths.repeat(lengths)
        return own

    def labels(self, values: Rows, n_jobs: int | None = None) -> Array:
        """From 0, or `NOISE`."""

        def likeliest(tiles: Array, _: Array) -> Array:
            labels = tiles.argmax(1, keepdims=True)
            return np.where(labels < self.k, labels, NOISE) if self.noise else labels

        return self._by_row(values, n_jobs, (), np.intp, likeliest, cutoff=-1e-9)

    def probabilities(self, values: Rows, n_jobs: int | None = None) -> Array:
        """(n, k). What a row lacks of 1 is its probability of being noise."""
        return self._by_row(values, n_jobs, (self.k,), float, lambda tiles, _: tiles[:, : self.k], cutoff=SMALLEST)

    def log_densities(self, values: Rows, n_jobs: int | None = None) -> Array:
        return self._by_row(values, n_jobs, (), float, lambda _, by_row: by_row, impossible_ok=True)

    def shares_at(self, covariates: Array) -> Array:
        """(n, k): the clusters' weights at these (n, columns) covariates."""
        assert self.roles.design is not None
        logit = Logit((len(self.params.shares),), self.roles.design)
        return logit.probabilities(self.params.log_odds, logit.terms(covariates))[0, : self.k].T

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows and their components, in the order of the components. None is noise; covariates are averaged over."""
        weights = self.params.weights / self.params.weights.sum() if self.noise else self.params.weights
        labels = np.arange(self.k).repeat(rng.multinomial(n_rows, weights))
        return self.family.sample(self.params.components, labels, rng), labels

    def standard_errors(self, values: Rows, weights: Array | None = None, n_jobs: int | None = None) -> StandardErrors:
        """Given the data that it was fitted to."""
        data = usable_rows(self.family, Dataset.of(values, weights), self.k, fewest=1)
        own = self.fixed & {"weights", LOG_ODDS}
        family = self.family.bind(data.response, data.weights, self.fixed - own)
        model = self._model(family, data, data.total_weight, {name: self.by_name()[name] for name in own}, own)
        if self.roles.design:
            model.priors[-1] = self._judged_logit(data)
        return self.errors_as_shown(standard_errors(model, model.encode(data), self.params, n_jobs))

    def _model(self, family: Family, data: Dataset, *arguments: Any) -> MixtureModel:
        roles = self.roles if data.get("labels") is not None else self.roles.for_new_rows
        if roles.covariates and data.get("covariates") is None:
            raise InputError(f"the model needs its covariates: {', '.join(roles.covariates.columns)}")
        return mixture_model(family, self.k, *arguments, roles=roles, noise=self.noise)

    @cached_property
    def _prepared(self) -> dict[bool, tuple[MixtureModel, Any]]:
        """The model and its prepared parameters, for rows with and without labels."""
        return {}

    def _by_row(
        self,
        values: Rows,
        n_jobs: int | None,
        shape: tuple[int, ...],
        dtype: Any,
        pick: Callable[[Array, Array], Array],
        cutoff: float = BELOW_ROUNDING,
        impossible_ok: bool = False,
    ) -> Array:
        """`pick(responsibilities, log-likelihoods)`, from tiles to tiles, block by block, in the source's order."""
        data = values.replace(weights=None, elsewhere=None) if isinstance(values, Dataset) else Dataset(values)
        if (width := data.response.shape[1]) != self.family.n_columns:
            raise InputError(f"the model has {self.family.n_columns} columns, but the data have {width}")
        if (labelled := data.get("labels") is not None) not in self._prepared:
            model = self._model(self.family, data, self.n_rows)
            self._prepared[labelled] = model, model.prepare(self.params)
        model, prepared = self._prepared[labelled]
        blocks: Any = model.blocks(data)
        result, positions = array_beside(data.response, (len(data), *shape), dtype), data.get("position")

        def fill(index: int) -> None:
            rows = blocks.rows(index)
            tiles, by_row, log_likelihood = model.posterior(prepared, blocks[index], cutoff)
            if not (impossible_ok or log_likelihood > -np.inf):
                raise BadRow(rows.start + by_row.argmin(), "it has probability zero in every component")
            own = from_tiles(pick(tiles, by_row), rows.stop - rows.start).reshape(-1, *shape)
            result[rows if positions is None else positions[rows]] = own

        with Workers(n_jobs) as workers, data.placed():
            workers.map(fill, range(len(blocks)))
        return result
