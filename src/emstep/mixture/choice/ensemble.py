"""k groups on which several robust models agree.

Each model errs in its own way: a free covariance follows the bulk's shape rather than the groups, a shared one splits
the widest group, a smoothed one blurs fine differences. A fit that starts from their consensus errs least.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from emstep.data.dataset import Dataset, Encoded
from emstep.engine import Settings
from emstep.engine.climb import FAILURES, Climbs
from emstep.engine.problem import Problem
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.families import Family, Gaussian, Product
from emstep.families.floors import not_above
from emstep.families.robust import Robust
from emstep.latent.starts import Starter
from emstep.mixture.choice.agreement import consensus
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureModel

SMOOTH = 0.05  # of a column's variance: enough that ties and near-duplicate columns decide nothing
FINE = 0.002  # enough to keep a component off a single value, and to leave real thin groups their shape
ROWS_PER_COLUMN = 3  # with fewer, or with more than WIDEST columns, covariances between columns are mostly noise
WIDEST = 120
N_PARTITIONS = 6  # starts for each model; more find higher optima, which are no better groups
FIRST_ROUND = 5  # E-steps, after which only the leading start goes on
TOL_PER_ROW = 3e-4  # finer moves next to no row
LABEL_NOISE = 0.05  # added to the variance of a yes or no, so that one such column cannot part two groups by far
PAIR_NUMBERS = 1 << 20  # of covariances compared at a time; more only take memory
NORMAL_FORMS = "EII", "VII", "EEI", "VVI", "EEE", "VEE", "VVV"
ROUGH = Settings(max_iter=40)


class Grouping(NamedTuple):
    """A fit to the sample, with the sample's (n, k) memberships."""

    mixture: FittedMixture
    memberships: Array

    @property
    def labels(self) -> Array:
        return self.memberships.argmax(1)

    def cost(self, per_parameter: float) -> float:
        return per_parameter * self.mixture.n_parameters - 2 * self.mixture.log_likelihood


class Ensemble:
    """Fits to a `sample` of rows. `family` says how each column is modelled; its normal part is made robust."""

    def __init__(
        self, family: Family, sample: Array, rng: np.random.Generator, workers: Workers, n_starts: int | None = None
    ) -> None:
        self.n_starts = n_starts or N_PARTITIONS
        self.plain, self.data, self.rng, self.workers = family.bind(sample), Dataset(sample), rng, workers
        self.measured = next(columns for part, columns, _ in self.plain.parts() if part.plain_normal)
        values, d = sample[:, self.measured], len(self.measured)
        self.is_wide = d > min(WIDEST, len(sample) / ROWS_PER_COLUMN)
        free, shared = ("diag", "EEI") if self.is_wide else ("full", "tied")
        self.free = Robust(free, FINE).bind(values)
        self.shared = self.free.with_covariance(shared)
        self.smooth = Robust(free, SMOOTH, self.free.scales).bind(values)
        self.aligned = self.smooth.with_covariance("diag")
        self.straight = Robust(free, FINE, [None] * d).bind(values) if any(self.free.scales) else None
        self.even = self.free.with_covariance("EEI")
        self._normal = Gaussian(free).bind(values)
        self.straight_floors = (self.straight or self.free).min_variance
        self._partitioner = self._starter(self.with_measured(self.free), 1).partitioner

    def with_measured(self, own: Family) -> Family:
        """The whole family, with `own` for the columns of measurements."""
        parts = [(own if part.plain_normal else part, columns) for part, columns, _ in self.plain.parts()]
        return own if len(parts) == 1 else Product(parts).with_columns(self.plain.n_columns)

    def partitions(self, k: int, most: int) -> list[Array]:
        """Distinct (n, k) memberships to start from."""
        labels = islice(self._partitioner.partitions(k), most) if k > 1 else [np.zeros(len(self.data), int)]
        return [own[:, None] == np.arange(k) for own in {own.tobytes(): own for own in labels}.values()]

    def agreed(self, k: int) -> Array:
        """The (n, k) memberships on which the models agree."""
        starts = self.partitions(k, self.n_starts)
        if k == 1:
            return starts[0]
        free = [self.drawn(family, starts[0]) for family in (self.free, self.straight, self.smooth) if family]
        members = []
        for family in (*free, self.shared, self.aligned):
            with suppress(*FAILURES):
                members.append(self.climb(family, starts))
        sound = [member.labels for member in members if member.mixture.usable]
        return consensus(sound, k)[:, None] == np.arange(k) if sound else starts[0]

    def drawn(self, family: Robust, memberships: Array) -> Robust:
        """With the covariance within these groups as its typical one."""
        k, values = memberships.shape[1], self.data.response[:, self.measured]
        shared = family.with_covariance("EEI" if family.form.diagonal else "EEE")
        return family.drawn_towards(Starter(shared, values, None, k, self.rng).from_memberships(memberships)[1][1][0])

    def separations(self, mixture: FittedMixture) -> Array:
        """(k, k) distances between groups along their discriminant, in standard deviations of the wider of the two.

        The diagonal is infinite.
        """
        first, second = np.triu_indices(mixture.k, 1)
        squares = np.zeros(len(first))
        for part, columns, own in mixture.family.parts(mixture.params.components):
            if columns == self.measured:
                n_batches = 1 + len(first) * own.covariances[0].size // PAIR_NUMBERS
                for pairs in np.array_split(np.arange(len(first)), n_batches):
                    sides = np.stack([first[pairs], second[pairs]])
                    squares[pairs] += _squared_gaps(np.subtract(*own.means[sides]), own.covariances[sides])
                continue
            for label in part.marginals(own, [""] * len(columns)):
                spread = np.maximum(label.variances[first], label.variances[second]) + LABEL_NOISE
                squares += (label.means[first] - label.means[second]) ** 2 / spread
        distances = np.full((mixture.k, mixture.k), np.inf)
        distances[first, second] = distances[second, first] = np.sqrt(squares)
        return distances

    def best_normal(self, memberships: Array, per_parameter: float) -> Grouping | None:
        """The best fit of plain normal components from these groups, at this cost in -2 log-likelihood.

        None if all lean on ties, by being thinner than a robust component may be.
        """
        fits = []
        for code in ("EEE", "VVV") if len(self.measured) == 1 else NORMAL_FORMS[: 4 if self.is_wide else None]:
            with suppress(*FAILURES):
                fit = self.climb(self._normal.with_covariance(code), [memberships])
                parts = fit.mixture.family.parts(fit.mixture.params.components)
                covariances = next(own for _, columns, own in parts if columns == self.measured).covariances
                if fit.mixture.usable and not not_above(covariances, self.straight_floors / 4).any():
                    fits.append(fit)
        return min(fits, key=lambda fit: fit.cost(per_parameter), default=None)

    def climb(self, measured: Family, memberships: Sequence[Array]) -> Grouping:
        """The best sound fit from these (n, k) memberships, or the best of all if none is sound."""
        k, family = memberships[0].shape[1], self.with_measured(measured)
        model, starter = MixtureModel(family, k, len(self.data)), self._starter(family, k)
        rows = Encoded(self.data, [starter.block])
        starts = [model.with_given(start) for start in starter.from_many(memberships)]
        climbs, tol = Climbs(Problem(model, rows, self.workers), starts, ROUGH), TOL_PER_ROW * len(self.data)
        climbs.advance(tol, FIRST_ROUND)
        order = np.argsort(-climbs.objectives, stable=True).tolist()
        for row in order:
            climbs.advance(tol, rows=[row])
            if not climbs.collapsed([row])[0]:
                break
        else:
            row = int(climbs.objectives.argmax())
            climbs[row].check()
        mixture = FittedMixture.of(model, climbs[row].result())
        return Grouping(mixture, starter.memberships(*mixture.params)[0])

    def _starter(self, family: Family, k: int) -> Starter:
        return Starter(family, self.data.response, None, k, self.rng)


def _squared_gaps(gaps: Array, pairs: Array) -> Array:
    """For (pairs, d) `gaps` between centres, and the (2, pairs, ...) covariances on their two sides."""
    if pairs.ndim == 3:
        axes = gaps / pairs.sum(0)
        variances = (axes**2 * pairs).sum(2)
    else:
        axes = np.linalg.solve(pairs.sum(0), gaps[:, :, None])
        axes, variances = axes[:, :, 0], (pairs @ axes * axes).sum((2, 3))
    return (axes * gaps).sum(1) ** 2 / (variances.max(0, initial=0) + 1e-300)
