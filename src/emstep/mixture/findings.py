"""A clustering in the words and tables that people read: what was found, how sure that is, and what differs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from emstep.data.names import count_of, listing
from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.families.columns import COEFFICIENT, Marginal, most_telling
from emstep.latent.search import CRITERION_NAMES
from emstep.mixture.bootstrap_test import RatioTest
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.latent_classes import ClassFit
from emstep.mixture.selection import Selection
from emstep.mixture.trust import CLOSE, RunnerUp
from emstep.shell.family_result import marginals_of
from emstep.shell.result import TextTable

MOST_LINES = 6  # of columns in the table of clusters: with the rest, a summary then fits a small window
MOST_COEFFICIENTS = 12  # they are the answer of a regression, so they get more room
MOST_CLUSTERS = 12  # side by side, in about 120 characters
LARGE_RESIDUAL = 4.0  # chi-squared on one degree of freedom exceeds it one time in twenty


class Trust(NamedTuple):
    """How far a clustering can be relied on. docs/clustering.md explains each figure."""

    rows: Array
    """(k,): how many rows go to each cluster, by their weights."""
    stability: Array
    """(k,): 1 if a cluster always comes back when the rows are resampled. NaN where that was not worked out."""
    outliers: Array
    """The positions, from 0, of the rows that belong to no cluster."""
    runner_up: RunnerUp | None
    at_edge: bool
    """Whether the number of clusters is at an end of those tried."""
    test: RatioTest | None
    latent_classes: ClassFit | None


def model_sentence(mixture: FittedMixture, columns: Sequence[str]) -> str:
    parts = [part.in_words([columns[j] for j in positions]) for part, positions, _ in mixture.family.parts()]
    share = 1 - mixture.params.weights.sum()
    noise = f", and {share:.0%} noise" if share >= 0.005 else ""
    return f"{count_of(mixture.k, 'cluster')}: {' + '.join(parts)}{noise}."


def rival_sentence(selection: Selection, trust: Trust) -> str:
    counts, criterion = sorted({own.k for own in selection.candidates}), CRITERION_NAMES[selection.criterion]
    tried = f"{counts[0]} to {counts[-1]} clusters" if len(counts) > 1 else count_of(len(selection.candidates), "form")
    if (rival := trust.runner_up) is None:
        text = f"Chosen among {tried}; no other gives groups that stand apart."
        scores = sorted((own.score, own.k) for own in selection.candidates if own.score is not None)
        if len(scores) < 2 or scores[0][1] != selection.best.k:
            return text
        (best, _), (second, k) = scores[:2]
        return f"{text} Nearest: {count_of(k, 'cluster')}, {second - best:,.1f} behind in score."
    form = f" ({rival.covariance})" if rival.covariance else ""
    verdict = "which is close" if rival.margin < CLOSE else "a clear margin"
    return (
        f"Chosen among {tried}. Next best: {count_of(rival.k, 'cluster')}{form}, "
        f"{rival.margin:,.1f} behind in {criterion}, {verdict}."
    )


def class_sentence(fit: ClassFit) -> str:
    text = f"Entropy {fit.entropy:.2f} (1 is certain). G2 {fit.g_squared:.2f} on {fit.degrees_of_freedom:.6g} df."
    related = [f"{own.first} with {own.second}" for own in fit.bivariate_residuals if own.value > LARGE_RESIDUAL]
    return text + (f" Still related within classes: {listing(related, 3)}." if related else "")


def verdicts(selection: Selection | None, trust: Trust) -> Iterator[str]:
    if selection and len(selection.candidates) > 1:
        yield rival_sentence(selection, trust)
    if trust.test:
        yield str(trust.test)
    if trust.latent_classes:
        yield class_sentence(trust.latent_classes)


def cluster_table(mixture: FittedMixture, variables: Variables, trust: Trust) -> Iterator[str | TextTable]:
    """Each cluster's size and stability, and its centre in the columns that differ most."""
    weights, shown = mixture.params.weights, slice(MOST_CLUSTERS)
    rows = [["rows", *(f"{own:,.0f}" for own in trust.rows[shown])], ["weight", *_digits(weights[shown], 3)]]
    rows[:0] = [["class", *map(str, mixture.roles.class_names(mixture.k)[shown])]] if mixture.roles.labels else []
    if not np.isnan(trust.stability).all():
        rows.append(["stability", *("-" if own != own else f"{own:.2f}" for own in trust.stability[shown])])
    marginals = _without_complements(marginals_of(mixture.family, mixture.params.components, variables))
    for own in (telling := most_telling(marginals, weights, MOST_LINES)):
        rows.append(
            [own.name, *(_digits(own.means[shown], 4) if own.density else map("{:.3f}".format, own.means[shown]))]
        )
    coefficients = [line[1:] for line in mixture.lines(mixture.params, variables.columns) if line[0] == COEFFICIENT]
    rows += [[term, *(f"{own:.4g}" for own in values[shown])] for term, values in coefficients[:MOST_COEFFICIENTS]]
    yield TextTable(["cluster", *(str(number + 1) for number in range(mixture.k)[shown])], rows)
    hidden = [count_of(len(marginals) - MOST_LINES, "more line")] if len(marginals) > MOST_LINES else []
    hidden += [count_of(mixture.k - MOST_CLUSTERS, "more cluster")] if mixture.k > MOST_CLUSTERS else []
    hidden += [count_of(n_more, "more coefficient")] if (n_more := len(coefficients) - MOST_COEFFICIENTS) > 0 else []
    kinds = ["centres" if own.density else "probabilities" for own in telling] + ["coefficients"] * bool(coefficients)
    what = " and ".join(dict.fromkeys(kinds)).capitalize() or "Sizes"
    yield f"{what} are shown. --details has {''.join(f'{own}, ' for own in hidden)}every parameter and any search."


def _without_complements(marginals: list[Marginal]) -> list[Marginal]:
    """Of a column's two outcomes, the second says all."""
    outcomes = Counter(own.position for own in marginals if own.density is None)
    last = {own.position: own for own in marginals}
    return [own for own in marginals if outcomes[own.position] != 2 or own is last[own.position]]


def _digits(values: Array, digits: int) -> list[str]:
    """Enough to tell apart values that share a large offset, and no powers of ten for large ones."""
    spread, size = np.ptp(values), np.abs(values).max()
    digits += int(np.log10(size / spread)) if 0 < spread < size else 0
    return [f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0:.{digits}g}" for value in values]


def search_table(selection: Selection) -> Iterator[str | TextTable]:
    scores = {(c.covariance, c.k): getattr(c, selection.criterion) if c.usable else None for c in selection.candidates}
    forms, counts = (list(dict.fromkeys(keys)) for keys in zip(*scores, strict=True))
    usable = [score for score in scores.values() if score is not None]
    if not usable:
        return

    def cell(form: str | None, k: int) -> str:
        score = scores.get((form, k), "")
        return "-" if score is None else score and f"{score - min(usable):.1f}"

    criterion = CRITERION_NAMES[selection.criterion]
    yield f"\nEach candidate's {criterion} above the best, {min(usable):.2f} (lower is better; - could not be chosen):"
    yield TextTable(["k", *map(str, counts)], [[form or "", *(cell(form, k) for k in counts)] for form in forms])
