"""Keeping interactions in draws.

A mixture only approximates a regression with interactions, so its draws weaken them. Where such a regression describes
one column better than the mixture does, draws follow it, and the mixture serves for the other columns. This is
imputation compatible with a substantive model (Bartlett et al. 2015), with that model found in the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations, islice, product
from math import log
from typing import Any

import numpy as np

from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.ensemble import CopulaEnsemble
from emstep.imputation.copula.layout import NormalLayout
from emstep.imputation.copula.margins import Number
from emstep.imputation.copula.sampler import Sampler
from emstep.kernels import Array
from emstep.kernels.lanes import WIDTH

SEARCH_ROWS = 2000  # on which terms are sought; more find only interactions too weak to bias anything much
ROWS_PER_TERM = 10  # with fewer, a regression's own noise outweighs the bias that it removes
MOST_FACTORS = 4  # the strongest predictors, whose products are tried; the search goes as their square
MOST_EFFECTS, MOST_PRODUCTS = 5, 12  # and terms in one effect; past these the mixture serves as well
SKEWED = 0.985  # a column that correlates less with its own normal scores
MOST_TIES = 0.25  # of a response's cells at common values; normal errors cannot describe more
ROUNDS, ROUND_CANDIDATES = 2, 4  # of data augmentation for the slopes; each round about halves the mixture's bias
CANDIDATES = 10  # for each row's cells; about one row in this many keeps the mixture's own draw

Effect = tuple[tuple[int, int], list[tuple[int, int]]]
"""Two columns, and pairs of their features."""


def _features(layout: NormalLayout, x: Array) -> Array:
    """Of complete rows: 1, then the places on the plain scale, then those on the scale of scores."""
    cases = Cases.of(x)
    return np.hstack([np.ones((len(x), 1)), layout.encode(cases, "plain").x, layout.encode(cases, "scores").x])


@dataclass(frozen=True)
class ResponseModel:
    layout: NormalLayout
    column: int
    terms: Array
    """(2, terms): each is the product of two features."""

    def _factors(self, drawn: Array) -> Iterator[tuple[Any, Any]]:
        """Each term's two features, as (n, 8), from (n, d, 8)."""
        layout, d = self.layout, len(self.layout.owners)

        @cache
        def encoded(j: int, scale: str) -> Array:
            return layout.margins[j].encode(drawn[:, j].ravel(), scale).T.reshape(-1, len(drawn), WIDTH)

        def feature(f: int) -> Any:
            j = layout.owners[place := (f - 1) % d]
            return encoded(j, "scores" if f > d else "plain")[place - layout.spans[j].start] if f else 1.0

        return ((feature(left), feature(right)) for left, right in self.terms.T.tolist())

    def design(self, drawn: Array) -> Array:
        """(8, n, terms)"""
        design = np.empty((self.terms.shape[1], len(drawn), WIDTH))
        for own, (left, right) in zip(design, self._factors(drawn), strict=True):
            own[:] = left * right
        return np.ascontiguousarray(design.T)

    def means(self, drawn: Array, slopes: Array) -> Array:
        """(n, 8) from (8, terms) slopes."""
        terms = zip(slopes.T, self._factors(drawn), strict=True)
        return sum((slope * left * right for slope, (left, right) in terms), np.zeros((len(drawn), WIDTH)))


def find_regression(ensemble: CopulaEnsemble, completed: Array, known: Array, unseen: Array) -> ResponseModel | None:
    """The one with interactions that leaves least unexplained, of those that beat the mixtures on rows left out.

    `completed` is a draw of the table, `known` its observed cells, and `unseen` marks the lanes that left out each row.
    """
    layout, best, found = ensemble.layout, -np.inf, None
    features, plain = _features(layout, completed), layout.encode(Cases.of(completed), "plain")
    rivals = [mixtures for scale, mixtures in ensemble.members if scale == "plain"]
    for j, margin in enumerate(layout.margins):
        rows = np.flatnonzero(known[:, j])[:SEARCH_ROWS]
        if not isinstance(margin, Number) or margin.few or not margin.sd or margin.shares.sum() > MOST_TIES:
            continue
        if len(rows) < ROWS_PER_TERM * len(layout.owners) or not rivals:
            continue
        own, y = features[rows], plain.x[rows, layout.spans[j].start]
        if (terms := _terms(layout, j, own, y)) is None:
            continue
        test = plain.take(rows)
        without = test.hiding((slice(None), layout.spans[j]))
        rival = max(m.log_likelihood(test, unseen[rows]) - m.log_likelihood(without, unseen[rows]) for m in rivals)
        if (density := _left_out_density(own[:, terms[0]] * own[:, terms[1]], y)) > max(rival, best):
            best, found = density, ResponseModel(layout, j, terms)
    return found


def _terms(layout: NormalLayout, column: int, features: Array, y: Array) -> Array | None:
    """Every other column, and the effects that forward selection adds. None unless one of those is an interaction.

    A skewed column enters an effect on both scales, since the analyst may use it as it is or take its logarithm.
    """
    d, n = len(layout.owners), len(y)
    places = np.flatnonzero(layout.owners != column)
    terms, linear = [(0, f) for f in (0, *(1 + places))], features[:, [0, *(1 + places)]]
    inverse = _inverse(linear.T @ linear)
    strengths = np.bincount(layout.owners[places], ((inverse @ (y @ linear)) ** 2 / inverse.diagonal())[1:])
    effects = _effects(
        layout, np.argsort(-strengths)[: min(MOST_FACTORS, np.count_nonzero(strengths))], features[:, 1:], d
    )
    if not effects:
        return None
    left, right = np.array([term for _, own in effects for term in own]).T
    sizes = np.array([len(own) for _, own in effects])
    owners, rest = (
        np.repeat(np.arange(len(effects)), sizes),
        np.column_stack([features[:, left] * features[:, right], y]),
    )
    across, products = linear.T @ rest, rest.T @ rest
    least = 1e-4 * products.diagonal() + 1e-12
    products -= across.T @ inverse @ across
    penalties, chosen = 2 * sizes + 2 * log(len(effects) * d), set[tuple[int, int]]()  # AIC's, and one for the search
    for _ in range(MOST_EFFECTS):
        explained = np.bincount(owners, (products[-1] ** 2 / np.maximum(products.diagonal(), least))[:-1])
        gains = n * explained / max(products[-1, -1], least[-1]) - penalties
        pair = effects[gains.argmax()][0]
        added = np.flatnonzero([effects[e][0] in (pair, (-1, pair[0]), (-1, pair[1])) for e in owners])
        added = added[[effects[owners[a]][0] not in chosen for a in added]]
        if gains.max() <= 0 or pair in chosen or n < ROWS_PER_TERM * (len(terms) + len(added)):
            break
        products = products - products[:, added] @ _inverse(products[added][:, added]) @ products[added]
        terms += zip(left[added], right[added], strict=True)
        chosen |= {effects[e][0] for e in owners[added]}
    return np.array(terms).T if any(-1 < a != b for a, b in chosen) else None


def _effects(layout: NormalLayout, columns: Array, places: Array, d: int) -> list[Effect]:
    """The scores of the skewed columns, as pairs with -1; squares; and the products of pairs on each scale."""
    versions, effects = {}, list[Effect]()
    for j in columns.tolist():
        versions[j] = [list(range(1 + (first := layout.spans[j].start), 1 + layout.spans[j].stop))]
        if isinstance(layout.margins[j], Number):
            effects.append(((j, j), [(1 + first, 1 + first)]))
            if np.ptp(places[:, first]) and np.corrcoef(places[:, first], places[:, d + first])[0, 1] < SKEWED:
                versions[j].append([1 + d + first])
                effects.append(((-1, j), [(0, 1 + d + first)]))
    for a, b in combinations(versions, 2):
        effects += [((a, b), list(product(left, right))) for left, right in product(versions[a], versions[b])]
    return [effect for effect in effects if len(effect[1]) <= MOST_PRODUCTS]


def _inverse(products: Array) -> Array:
    """Features are standardised, so this ridge only keeps the slope of a level that no row has within reason."""
    return np.linalg.inv(products + 0.01 * np.eye(products.shape[-1]))


def _left_out_density(design: Array, y: Array) -> float:
    """The mean log density of each y under the regression on the other rows, less the normal's constant."""
    solved = design @ _inverse(design.T @ design)
    residuals = (y - design @ (y @ solved)) / (1 - (solved * design).sum(1)).clip(1e-6)
    return -0.5 * log((residuals**2).mean() + 1e-12) - 0.5


class ResponseSampler:
    """Draws from a mixture without the response, weighted by the regression's density of it."""

    def __init__(self, sampler: Sampler, regression: ResponseModel, weights: Array, rng: np.random.Generator) -> None:
        self.sampler, self.regression, self.column = sampler, regression, regression.column
        rows = np.isfinite(sampler.cases.x[:, self.column])
        cases, weights = sampler.cases.take(rows), weights[rows] / weights[rows].mean()
        drawn, y = sampler.draw(cases, rng), cases.x[:, self.column]
        for turn in range(ROUNDS + 1):
            if turn:
                self._resample(cases, drawn, ROUND_CANDIDATES, rng)
            self._draw_parameters(regression.design(drawn), y, weights, rng)

    def _draw_parameters(self, design: Array, y: Array, weights: Array, rng: np.random.Generator) -> None:
        """From the flat-prior posterior (Rubin 1987, section 5.3). A bootstrap is too narrow when a few rows decide."""
        weighted = design.swapaxes(1, 2) * weights
        inverse = _inverse(weighted @ design)
        slopes = inverse @ (weighted @ y)[..., None]
        squares = (y - (design @ slopes)[..., 0]) ** 2 @ weights
        self.sds = np.sqrt(squares / rng.chisquare(len(y) - design.shape[2], WIDTH)) + 1e-300
        variances, axes = np.linalg.eigh(inverse)
        noise = np.sqrt(variances.clip(0))[..., None] * rng.standard_normal(slopes.shape)
        self.slopes = slopes + self.sds[:, None, None] * (axes @ noise)

    def _means(self, drawn: Array) -> Array:
        return self.regression.means(drawn, self.slopes[..., 0])

    def _resample(self, cases: Cases, drawn: Array, n_candidates: int, rng: np.random.Generator) -> None:
        """Importance resampling in place. The present draw is a candidate too, so a sharp regression loses nothing."""
        rows = np.isfinite(cases.x[:, self.column]) & cases.unknown.any(1)
        if not rows.any():
            return
        y, without = cases.x[rows, self.column, None], cases.take(rows).hiding((slice(None), self.column))

        def score(candidate: Array) -> Array:
            return rng.gumbel(size=(len(y), WIDTH)) - 0.5 * ((y - self._means(candidate)) / self.sds) ** 2

        best = score(chosen := drawn[rows])
        for candidate in islice(self.sampler.draws(without, rng), n_candidates):
            own = score(candidate)
            chosen, best = np.where((own > best)[:, None], candidate, chosen), np.maximum(own, best)
        chosen[:, self.column] = y
        drawn[rows] = chosen

    def draw(self, cases: Cases, rng: np.random.Generator) -> Array:
        drawn = self.sampler.draw(cases, rng)
        self._resample(cases, drawn, CANDIDATES, rng)
        if (rows := np.isnan(cases.x[:, self.column])).any():
            values = self._means(drawn[rows]) + self.sds * rng.standard_normal((rows.sum(), WIDTH))
            margin = self.regression.layout.margins[self.column]
            assert isinstance(margin, Number)
            drawn[rows, self.column] = margin.rounded(values).clip(*margin.outer_bounds)
        return drawn
