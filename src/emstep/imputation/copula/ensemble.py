"""Mixtures of several sizes on both scales, averaged by how well they fill cells that they have not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.workers import Workers
from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.layout import NormalLayout
from emstep.imputation.copula.margins import SCALES, Category, Margin
from emstep.imputation.copula.mixtures import Mixtures
from emstep.imputation.copula.starts import fit_sizes
from emstep.kernels import Array
from emstep.kernels.lanes import WIDTH

LANES_OUT = 2  # of the eight leave each row out: more make its test steadier, and each fit poorer
HIDDEN_CELLS = (100, 1000)  # per column, around an eighth of the rows; 100 give an error to about 10%
EVENNESS = 0.1  # pulls the weights towards equal ones, since the test is noisy and misses what averaging lanes gains
OWN_SHARE = 0.5  # of a column's weights that follows its own errors rather than the table's
LEAST_WEIGHT = 0.04  # a member with less is not worth its time on a large table
DRAW_SLACK = 1.08  # draws come from the most flexible member whose squared error is this near the best: bias costs more
LONG, WORTHWHILE = 3000, 0.015  # from so many rows the test is sharp, and a member must cut the squared error this much


class Member(NamedTuple):
    scale: str
    mixtures: Mixtures


class Hidden(NamedTuple):
    """Observed cells that were hidden one at a time, and their fills from lanes that had not seen their rows."""

    rows: Array
    columns: Array
    fills: Array


@dataclass(frozen=True)
class CopulaEnsemble:
    layout: NormalLayout
    members: Sequence[Member]
    """The first is the one that draws."""
    weights: Array
    """(columns, members)"""

    def fill(self, cases: Cases) -> Array:
        layout, total = self.layout, 0.0
        encoded = {scale: layout.encode(cases, scale) for scale in {member.scale for member in self.members}}
        unknown = next(iter(encoded.values())).unknown
        columns = layout.owners[places := np.nonzero(unknown)[1]]
        for (scale, mixtures), weights in zip(self.members, self.weights.T, strict=True):
            if weights.any():
                total += weights[columns] * layout.clipped(
                    mixtures.expected(encoded[scale], layout.curves[scale]), places
                )
        return layout.decode(cases, unknown, np.asarray(total), lambda j, own: layout.margins[j].best(own))

    def fields(self) -> dict[str, Any]:
        members = [{"scale": scale, **mixtures.fields()} for scale, mixtures in self.members]
        return {"members": members, "weights": self.weights}

    @staticmethod
    def from_fields(fields: Mapping[str, Any], margins: Sequence[Margin]) -> "CopulaEnsemble":
        layout = NormalLayout(margins)
        members = [
            Member(SCALES[SCALES.index(own["scale"])], Mixtures.from_fields(own, len(layout.owners)))
            for own in fields["members"]
        ]
        weights = np.array(fields["weights"], float).reshape(len(margins), len(members))
        if not np.allclose(weights.sum(1), 1):
            raise ValueError("each column's weights must sum to 1")
        return CopulaEnsemble(layout, members, weights)


def lane_weights(row_weights: Array, rng: np.random.Generator) -> Array:
    """(rows, 8), with zero in the lanes that leave a row out. Every lane gets its share of the rows."""
    groups = -(-len(row_weights) // WIDTH)
    turns = rng.permuted(np.tile(np.arange(WIDTH), (groups, 1)), axis=1)[:, None] + np.arange(WIDTH)[:, None]
    used = rng.permutation((turns % WIDTH >= LANES_OUT).reshape(-1, WIDTH)[: len(row_weights)])
    return used * row_weights[:, None]


class _Test:
    """Some observed cells of each column, each to be hidden in a copy of its row."""

    def __init__(self, cases: Cases, weights: Array, layout: NormalLayout, rng: np.random.Generator) -> None:
        n_hidden = int(np.clip(len(weights) // 8, *HIDDEN_CELLS))
        chosen = [rng.permutation(np.flatnonzero(known))[:n_hidden] for known in ~cases.unknown.T]
        self.rows, self.columns = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
        self.layout, self.truths = layout, [cases.x[rows, j] for j, rows in enumerate(chosen)]
        self.hidden, self.unseen = layout.owners == self.columns[:, None], (weights[self.rows] == 0).astype(float)

    def guesses(self, member: Member, encoded: Cases) -> Array:
        cases = encoded.take(self.rows).hiding(self.hidden)
        expected = member.mixtures.expected(cases, self.layout.curves[member.scale], self.unseen)
        return self.layout.clipped(expected[self.hidden[cases.unknown]], np.nonzero(self.hidden)[1])

    def by_column(self, guesses: Sequence[Array]) -> list[Array]:
        sizes = [len(truth) * margin.width for truth, margin in zip(self.truths, self.layout.margins, strict=True)]
        return np.split(np.array(guesses), np.cumsum(sizes)[:-1], 1)

    def errors(self, guesses: Sequence[Array]) -> Array:
        """(columns, members, members)"""
        return np.array(list(map(_error_products, self.layout.margins, self.truths, self.by_column(guesses))))


def fit_ensemble(
    cases: Cases, weights: Array, layout: NormalLayout, sizes: Sequence[int], rng: np.random.Generator, workers: Workers
) -> tuple[CopulaEnsemble, Hidden, int]:
    """`weights` are from `lane_weights`, and `sizes` are the numbers of components past 1.

    Also returns the most steps that a single normal took.
    """
    test, is_long = _Test(cases, weights, layout, rng), len(weights) >= LONG

    def fit_scale(task: tuple[str, np.random.Generator]) -> list[tuple[Member, Array]]:
        scale, encoded, fitted = task[0], layout.encode(cases, task[0]), []
        for mixtures in fit_sizes(encoded, weights, layout, scale, sizes, task[1]):
            fitted.append((member := Member(scale, mixtures.as_stored()), test.guesses(member, encoded)))
            if is_long and len(fitted) > 2:
                before, now = test.errors([guesses for _, guesses in fitted[-2:]]).mean(0).diagonal()
                if now > (1 - WORTHWHILE) * before:
                    break
        return fitted

    by_scale = workers.map(fit_scale, list(zip(SCALES, rng.spawn(2), strict=True)))
    members, guesses = zip(*(own for some in by_scale for own in some), strict=True)
    overall = (errors := test.errors(guesses)).mean(0)
    close = np.flatnonzero(overall.diagonal() <= DRAW_SLACK * overall.diagonal().min()).tolist()
    drawing = max(close, key=lambda m: (members[m].mixtures.k, members[m].scale == "plain"))
    kept = np.flatnonzero(_stacked(overall) >= LEAST_WEIGHT).tolist()
    if is_long:
        kept = _worthwhile(overall, sorted(kept, key=lambda m: -members[m].mixtures.k))
    shares = np.zeros((len(errors), len(members)))
    for j, own in enumerate(errors):
        blend = OWN_SHARE * own / own.trace() + (1 - OWN_SHARE) * overall / overall.trace()
        shares[j, kept] = _stacked(blend[np.ix_(kept, kept)])
    parts = zip(layout.margins, shares, test.by_column(guesses), strict=True)
    fills = np.concatenate([margin.best((share @ own).reshape(-1, margin.width)) for margin, share, own in parts])
    order = list(dict.fromkeys([drawing, *kept]))
    ensemble = CopulaEnsemble(layout, [members[m] for m in order], shares[:, order])
    return ensemble, Hidden(test.rows, test.columns, fills), max(some[0][0].mixtures.n_steps for some in by_scale)


def _worthwhile(products: Array, members: list[int]) -> list[int]:
    """Without those, from the first, that the others can nearly do without."""

    def error(some: list[int]) -> float:
        weights = _stacked(own := products[np.ix_(some, some)])
        return float(weights @ own @ weights)

    allowed = (1 + WORTHWHILE / 2) * error(members)
    for member in members:
        if (rest := [m for m in members if m != member]) and error(rest) <= allowed:
            members = rest
    return members


def _error_products(margin: Margin, truth: Array, guesses: Array) -> Array:
    """(members, members): mean products of the errors, scaled so that a step in them is one in the relative error."""
    target = margin.encode(truth, "") if isinstance(margin, Category) else truth[:, None]
    errors = (guesses - target.ravel()) / (unit := abs(target).max() or 1.0)
    products = errors @ errors.T + 1e-12 * np.eye(len(errors))
    spread = max((target / unit).var(0).sum() * len(truth), products.diagonal().min())
    return products / np.sqrt(spread * products.diagonal().mean())


def _stacked(products: Array) -> Array:
    """The weights of least squared error that are not negative and sum to 1 (Breiman 1996)."""
    products = products / products.diagonal().min() + EVENNESS * np.eye(len(products))
    weights, used = np.zeros(len(products)), np.arange(len(products))
    while (own := np.linalg.solve(products[used][:, used], np.ones(len(used)))).min() < 0:
        used = np.delete(used, own.argmin())
    weights[used] = own / own.sum()
    return weights
