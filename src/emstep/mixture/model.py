"""A finite mixture as a model for the engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from emstep.data.blocks import Block, Blocks
from emstep.data.dataset import Dataset, Encoded
from emstep.data.device import OnDevice
from emstep.engine.values import Array
from emstep.families import Family
from emstep.families.columns import Lines
from emstep.latent.model import MOST_STARTS, N_MOVES, N_STARTS, LatentModel
from emstep.latent.partitions import N_CAREFUL, N_KINDS
from emstep.latent.posterior import normalise, responsibilities
from emstep.latent.prior import Probabilities
from emstep.latent.starts import Starter
from emstep.latent.subsample import race_size, representative_rows
from emstep.mixture.device import device_blocks

BATCH_NUMBERS = 1 << 17  # responsibilities in a batch of climbs: more leave the cache, fewer cost more Python
RACE_TOL_PER_ROW = 3e-6  # tighter tells closer optima apart, and takes longer
STEPS_PER_START = 16  # what a start costs a race on average
RACE_SECONDS = 0.3  # a race's budget by `step_seconds`, which is a formula and not a clock, so results repeat
RACE_PASSES = 16  # or, if that is more, what this many passes over all the rows cost


class MixtureParams(NamedTuple):
    weights: Array
    components: Any
    """The family's parameters."""

    def by_name(self, shape: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """`shape` is the family's `export` or `describe`."""
        return {"weights": self.weights, **shape(self.components)}

    def lines(self, family: Family, columns: list[str], terms: Sequence[str] = ()) -> Lines:
        return [("weight", "", self.weights), *family.table(self.components, columns)]


class MixtureStats(NamedTuple):
    counts: Array
    components: Any


def count_parameters(family: Family, k: int, fixed: frozenset[str]) -> int:
    """Of a plain mixture whose family was not bound by a fit, and so does not know what is `fixed`."""
    return family.n_parameters(k, fixed) + (0 if "weights" in fixed else k - 1)


class MixtureModel(LatentModel):
    """The arguments are those of `LatentModel`. `start_kind` is one of the kinds of `Partitioner.recipes`."""

    Params = MixtureParams
    simpler = "covariance form"
    reach = 50.0  # halves the E-steps of a start, and loses one in seven of those that would have won

    def __init__(
        self,
        family: Family,
        k: int,
        n_rows: float,
        start: Mapping[str, Any] | None = None,
        fixed: frozenset[str] = frozenset(),
        start_kind: str = "mixed",
    ) -> None:
        super().__init__(family, k, n_rows, self.latent_priors(k, n_rows), start, fixed)
        self.start_kind = start_kind
        self._race_seconds = RACE_SECONDS

    def latent_priors(self, k: int, n_rows: float) -> list[Any]:
        return [Probabilities("weights", (k,), n_draws=n_rows)]

    def encode(self, data: Dataset) -> Encoded:
        return Encoded(data, data.chunks(self.blocks))

    def blocks(self, data: Dataset) -> Sequence[Any]:
        return (device_blocks if isinstance(data, OnDevice) else Blocks)(self.family, data, self.k)

    def batch_size(self, rows: Encoded) -> int:
        data = rows.data
        if not self.takes_batches or self.k == 1 or data.elsewhere or len(rows.chunks) > 1:
            return 1
        return max(1, min(BATCH_NUMBERS // (self.k * len(data) + 4 * self.n_parameters), MOST_STARTS))

    def prepare(self, params: MixtureParams) -> tuple[Array, Any]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(params.weights), self.family.prepare(params.components)

    def expect(self, prepared: tuple[Array, Any], block: Any) -> tuple[MixtureStats, Any]:
        if not isinstance(block, Block):  # rows on a GPU bring their own E-step
            *stats, log_likelihood = block.expect(*prepared)
            return MixtureStats(*stats), log_likelihood
        tiles, collect = self.family.evaluate(prepared[1], block.cells)
        log_likelihood, counts = responsibilities(tiles, prepared[0], block.weights, self.k)
        return MixtureStats(counts, collect(tiles)), log_likelihood

    def posterior(self, prepared: Any, block: Any, cutoff: float) -> tuple[Array, Array, float]:
        """For one climb and unweighted rows: tiles of responsibilities and of log-likelihoods, and their total."""
        tiles, _ = self.family.evaluate(prepared[1], block.cells)
        log_likelihood, by_row = normalise(tiles, prepared[0], block.weights, cutoff)
        return tiles, by_row, log_likelihood

    def shares(self, params: MixtureParams) -> Array:
        return params.weights

    def what_is_identified(self, params: MixtureParams) -> str | None:
        too_many = self.n_parameters > self.family.n_distinguishable()
        return self.family.what_is_identified(params.weights, params.components) if too_many else None

    def subsample(self, rows: Encoded, rng: np.random.Generator) -> Encoded:
        data = rows.data
        size = min(race_size(len(data), self.k, self.n_parameters), len(data.response))
        if size == len(data) and not data.elsewhere:
            self._race_seconds = max(RACE_SECONDS, 6 * RACE_PASSES * self.step_seconds(len(data)))
            return rows
        self._race_seconds = max(RACE_SECONDS / 2, RACE_PASSES * self.step_seconds(len(data)))
        if size == len(data.response):
            return self.encode(data.replace(elsewhere=None))
        return self.encode(representative_rows(self.family, data, size, rng))

    def on_subsample(self, sample: Encoded) -> Self:
        racer = object.__new__(type(self))  # `copy` would drop the starter, as pickling does
        vars(racer).update(vars(self), rows_per_weight=min(1.0, len(sample.data) / self.n_rows))
        return racer

    def race_tol(self, rows: Encoded) -> float:
        """A subsample overfits by half a unit per parameter, so finer differences mean nothing."""
        size = race_size(len(rows.data), self.k, self.n_parameters)
        noise = max(1e-5, 0.005 * self.n_parameters / (self.k * size)) if size < len(rows.data) else 0.0
        return max(RACE_TOL_PER_ROW, noise) * self.n_rows

    def step_seconds(self, n_rows: int) -> float:
        """A rough cost of one EM step: Python's share, and then each row's responsibilities and densities."""
        return 6e-5 + 1e-9 * n_rows * (2.5 * self.k + 0.14 * self.n_parameters)

    def n_starts(self, rows: Encoded) -> int:
        return 1 if self.k == 1 or self.is_located else min(N_STARTS, round(self.most_starts(rows) / 2.5))

    def n_opening(self, rows: Encoded) -> int:
        """One start of each kind if their arithmetic is next to free, and otherwise the most careful kinds."""
        return min(self.n_starts(rows), N_KINDS if self.batch_size(rows) >= 7 * N_KINDS else N_CAREFUL)

    def most_starts(self, rows: Encoded) -> int:
        """Local optima multiply with k."""
        affordable = self._race_seconds / (STEPS_PER_START * self.step_seconds(len(rows.data.response)))
        return int(min(MOST_STARTS, 64 * (self.k - 1) - 24, max(6, affordable)))

    def starts(self, rows: Encoded, rng: np.random.Generator) -> Iterator[MixtureParams]:
        starter = self.starter(rows, rng)
        if not self.is_located:
            return map(self.with_given, starter.starts(self.start_kind, self.n_opening(rows)))
        # Each row goes to the given component that suits it best; that settles the parameters not given.
        equal = np.full(self.k, 1 / self.k)
        given = self.with_given((equal, starter.pooled))
        memberships, _ = starter.memberships(given.weights, given.components)
        return iter([self.with_given((equal, starter.from_labels(memberships.argmax(1))[1]))])

    def revisions(self, params: MixtureParams, rows: Encoded, rng: np.random.Generator) -> Iterator[MixtureParams]:
        n_moves = 0 if self.k == 1 or self.is_located else N_MOVES
        return map(self.with_given, self.starter(rows, rng).revisions(*params, n_moves))

    def make_starter(self, rows: Encoded, rng: np.random.Generator) -> Starter:
        block = rows.chunks[0] if len(rows.chunks) == 1 else None
        return Starter(self.family, rows.data.response, rows.data.weights, self.k, rng, block)
