"""A mixture whose rows do not all have the same prior: it has covariates, known labels, subjects or noise."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from emstep.data.blocks import Block, Blocks, encode_block
from emstep.data.dataset import Dataset, Encoded
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.columns import COEFFICIENT, Lines
from emstep.families.parameters import read_array
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import column_totals, from_tiles, to_tiles
from emstep.latent.labels import Labelled
from emstep.latent.logit import LOG_ODDS, Averages, Logit
from emstep.latent.model import N_MOVES
from emstep.latent.partitions import Partitioner
from emstep.latent.posterior import NEGLIGIBLE, normalise, responsibilities
from emstep.latent.prior import Probabilities
from emstep.latent.roles import NO_ROLES, Roles
from emstep.latent.starts import Starter
from emstep.mixture.model import MixtureModel, MixtureParams
from emstep.mixture.noise import Noise

NOISE_STARTS = (0.05, 0.5)  # its share in alternate starts: a few outliers, or clutter all over


class GuidedParams(NamedTuple):
    shares: Array
    """Of the k clusters, and last of any noise. With covariates they are only the average over the rows."""
    log_odds: Array | None
    """(shares, terms), against the first cluster."""
    components: Any

    @property
    def weights(self) -> Array:
        first = self.components
        while isinstance(first, tuple):
            first = first[0]
        return self.shares[: len(first)]

    def by_name(self, shape: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        noise = {"noise": self.shares[-1]} if len(self.shares) > len(self.weights) else {}
        log_odds = {} if self.log_odds is None else {LOG_ODDS: self.log_odds}
        return {"weights": self.weights, **noise, **log_odds, **shape(self.components)}

    def lines(self, family: Family, columns: list[str], terms: Sequence[str] = ()) -> Lines:
        by_term = zip(terms, () if self.log_odds is None else self.log_odds[: len(self.weights)].T, strict=False)
        odds = [(COEFFICIENT, f"cluster ~ {term}", values) for term, values in by_term]
        return [("weight", "", self.weights), *odds, *family.table(self.components, columns)]


def _without_log_odds(shares: Array, components: Any) -> GuidedParams:
    return GuidedParams(shares, None, components)


class GuidedStats(NamedTuple):
    draws: Array
    """The expected rows, or subjects, behind each share."""
    logit: Any
    counts: Array
    components: Any


class GuidedBlock(NamedTuple):
    rows: Block
    noise: Array | None
    """Tiles of its log densities."""
    offsets: Array | None
    """Of the subjects. Without them, each row is a subject."""
    weights: Array
    """Tiles of the subjects'."""
    terms: Array | None
    """(terms, subjects with their padding)."""


class GuidedMixture(MixtureModel):
    """`roles` is bound to the data, which have its arrays. `start` may have "noise" and "log_odds" too."""

    def __init__(
        self,
        family: Any,
        k: int,
        n_rows: float,
        start: Mapping[str, Any] | None = None,
        fixed: frozenset[str] = frozenset(),
        start_kind: str = "mixed",
        roles: Roles = NO_ROLES,
        noise: Noise | None = None,
    ) -> None:
        self.roles, self.noise, self.n_shares, start = roles, noise, k + (noise is not None), dict(start or {})
        self.logit = roles.design and Logit((self.n_shares,), roles.design)
        if self.logit and "weights" in fixed:
            raise InputError(f"with covariates the weights follow from {LOG_ODDS}; hold those instead")
        if noise and "weights" in start:
            weights = read_array("weights", start["weights"], (k,), 0, 1)
            share = float(read_array("noise", start.pop("noise", NOISE_STARTS[0]), (), 0, 1).item())
            start["weights"] = np.append(weights * ((1 - share) / weights.sum()), share)
        self.Params = GuidedParams if self.logit else _without_log_odds if noise else MixtureParams  # type: ignore[misc, assignment]
        super().__init__(Labelled(family) if roles.labels else family, k, n_rows, start, fixed, start_kind)  # type: ignore[arg-type]

    def latent_priors(self, k: int, n_rows: float) -> list[Any]:
        shares = (Averages if self.logit else Probabilities)("weights", (self.n_shares,), n_draws=n_rows)
        return [shares, self.logit] if self.logit else [shares]

    def blocks(self, data: Dataset) -> Sequence[Any]:
        return Blocks(self.family, data, self.k, self._encode)

    def _values(self, data: Dataset) -> Array:
        return np.column_stack([data.response, data.get("labels")]) if self.roles.labels else data.response

    def _encode(self, family: Family, data: Dataset) -> GuidedBlock:
        rows, noise = encode_block(family, Dataset(self._values(data), data.weights)), None
        if self.noise:
            known = data.get("labels") >= 0 if self.roles.labels else False
            noise = to_tiles(np.where(known, -np.inf, self.noise.log_densities(data.response))[:, None])
        subjects, weights = data, rows.weights
        if data.offsets is not None:
            subjects = data.take(data.offsets[:-1])
            weights = to_tiles(rows.weights.ravel()[data.offsets[:-1], None], padding=0)
        padded = np.minimum(np.arange(weights.size), len(subjects) - 1)
        terms = self.logit.terms(subjects.get("covariates")[padded]) if self.logit else None
        return GuidedBlock(rows, noise, data.offsets, weights, terms)

    def prepare(self, params: Any) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            log_shares = np.zeros(len(params[0])) if self.logit else np.log(params[0])
        return log_shares, self.logit and params.log_odds, self.family.prepare(params.components)

    def _joint(self, prepared: Any, block: GuidedBlock) -> tuple[Array, Any, Any]:
        """Tiles of each subject's log density and log prior in each share, the prior, and the way to statistics."""
        tiles, collect = self.family.evaluate(prepared[2], block.rows.cells)
        if block.noise is not None:
            by_climb = tiles.reshape(len(tiles), -1, self.k, WIDTH)
            noise = np.broadcast_to(block.noise[:, None], (*by_climb.shape[:2], 1, WIDTH))
            tiles = np.concatenate([by_climb, noise], axis=2).reshape(len(tiles), -1, WIDTH)
        if block.offsets is not None:
            tiles = to_tiles(np.add.reduceat(from_tiles(tiles, block.rows.n_rows), block.offsets[:-1]))
        if not self.logit or block.terms is None:
            return tiles, None, collect
        logs, prior = self.logit.log_probabilities(prepared[1], block.terms)
        tiles += logs.reshape(-1, len(tiles), WIDTH).swapaxes(0, 1)
        return tiles, prior, collect

    def expect(self, prepared: Any, block: GuidedBlock) -> tuple[Any, Any]:
        tiles, prior, collect = self._joint(prepared, block)
        log_likelihood, draws = responsibilities(tiles, prepared[0], block.weights, self.n_shares)
        logit = None
        if self.logit and block.terms is not None:
            logit = self.logit.statistics(block.terms, prior, tiles.swapaxes(0, 1).reshape(prior.shape))
        tiles = self._by_row(tiles, block)
        if self.noise:
            clusters = tiles.reshape(len(tiles), -1, self.n_shares, WIDTH)[:, :, :-1]
            tiles = np.ascontiguousarray(clusters).reshape(len(tiles), -1, WIDTH)
        return GuidedStats(draws, logit, column_totals(tiles), collect(tiles)), log_likelihood

    @staticmethod
    def _by_row(tiles: Array, block: GuidedBlock) -> Array:
        if block.offsets is None:
            return tiles
        return to_tiles(from_tiles(tiles, len(block.offsets) - 1).repeat(np.diff(block.offsets), 0), padding=0)

    def posterior(self, prepared: Any, block: GuidedBlock, cutoff: float) -> tuple[Array, Array, float]:
        """A subject's log-likelihood is shared equally among its rows."""
        tiles = self._joint(prepared, block)[0]
        log_likelihood, own = normalise(tiles, prepared[0], block.weights, cutoff)
        if block.offsets is not None:
            own = own / to_tiles(np.diff(block.offsets)[:, None].astype(float))
        return self._by_row(tiles, block), self._by_row(own, block), log_likelihood

    def collapsed(self, params: Any, stats: Any) -> list[str | None]:
        with np.errstate(all="ignore"):  # the noise may have taken every row
            return super().collapsed(params, stats)

    def what_is_identified(self, params: Any) -> str | None:
        """Covariates, labels and repeated rows each identify more than the response alone does."""
        return None if self.roles else super().what_is_identified(params)

    def with_given(self, start: Sequence[Any], noise: float = NOISE_STARTS[0]) -> GuidedParams:
        shares = start[0] if len(start[0]) == self.n_shares else np.append((1 - noise) * start[0], noise)
        return super().with_given((self.priors[0].starting_at(shares),) * len(self.priors) + (start[-1],))

    def starts(self, rows: Encoded, rng: np.random.Generator) -> Iterator[Any]:
        if self.is_located or not self.noise:
            return super().starts(rows, rng)
        starts = self.starter(rows, rng).starts(self.start_kind, self.n_opening(rows))
        return map(self.with_given, starts, cycle(NOISE_STARTS))

    def revisions(self, params: Any, rows: Encoded, rng: np.random.Generator) -> Iterator[Any]:
        if self.k == 1 or self.is_located:
            return iter(())
        starter, noise = self.starter(rows, rng), float(np.clip(params[0][-1], 1e-3, 0.9))
        revised = starter.revised(params.weights, params.components, N_MOVES)
        if self.noise:  # the rows that are noise stay out of the new clusters
            block = self._encode(self.family, rows.data.replace(weights=None))
            kept = 1 - np.minimum(self.posterior(self.prepare(params), block, NEGLIGIBLE)[0][:, -1:], 1)
            revised = (tiles * kept for tiles in revised)
        return (self.with_given(start, noise) for tiles in revised for start in starter.from_tiles(tiles))

    def make_starter(self, rows: Encoded, rng: np.random.Generator) -> Starter:
        data, block = rows.data, rows.chunks[0].rows if len(rows.chunks) == 1 else None
        starter = Starter(self.family, self._values(data), data.weights, self.k, rng, block)
        if data.offsets is not None:  # each row stands where its subject does on average, so no partition parts them
            lengths = np.diff(data.offsets)
            centres = np.add.reduceat(self.family.embed(starter.values), data.offsets[:-1]) / lengths[:, None]
            starter.partitioner = Partitioner(centres.repeat(lengths, 0), starter.weights, rng)
        return starter


def mixture_model(*arguments: Any, roles: Roles = NO_ROLES, noise: Noise | None = None) -> MixtureModel:
    """Takes the arguments of `MixtureModel`, which is the quicker where it will do."""
    return GuidedMixture(*arguments, roles=roles, noise=noise) if roles or noise else MixtureModel(*arguments)  # type: ignore[misc]
