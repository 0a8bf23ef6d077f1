"""The four textbook problems: missing values, two normals, two coins and blood groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import log, pi

import numpy as np

from emstep.demo.scenes import Lesson, Mark, axis, chart, mark, moves, shown
from emstep.engine import Settings, Step, solve
from emstep.engine.values import Array
from emstep.families import Binomial, Gaussian
from emstep.genetics.allele_estimate import describe, estimate_alleles
from emstep.genetics.systems import choose_system
from emstep.mixture.fitting import fit_mixture
from emstep.shell.report.style import BLUE, COLOURS, GREY, INK, ORANGE, PALE
from emstep.shell.report.text import listed, number

MOST_STEPS = 10_000  # about a second; only groups that all but coincide need more
TOL = 1e-6  # the last decimal that the page shows
TOL_A_ROW = 1e-10  # where the likelihood is flat, a looser one stops with the means visibly short of their limit
N_POINTS, FIRST_SHARE = 1000, 0.35  # of the two Gaussians: a smooth histogram, and weights that plainly differ
E_STEP, M_STEP = "E-step: ", "M-step: "
SADDLE = (
    "A saddle point: the two {0} start alike, so every E-step treats them alike and EM can never tell them apart. It "
    "stops where the likelihood is level, which need not be where it is highest. Start them apart, however slightly."
)
SWITCHED = (
    "Label switching: {0}. That is no error. Swapping the names leaves the likelihood as it is, so the start alone "
    "decides which is which."
)


def plain_steps(steps: list[Step], tol: float = TOL) -> Settings:
    """Textbook EM, with each step added to `steps`."""
    return Settings(tol=tol, max_iter=MOST_STEPS, accelerate=False, n_init=1, callback=steps.append, progress=False)


class UnitNormal:
    """Draws of variance 1 and unknown mean, some of them NaN. The statistic is the mean of the completed draws."""

    def expect(self, mean: float, draws: Array) -> tuple[float, float]:
        seen = draws[~np.isnan(draws)]
        return np.nan_to_num(draws, nan=mean).mean(), -0.5 * ((seen - mean) ** 2 + log(2 * pi)).sum()

    def maximize(self, mean: float, completed_mean: float) -> float:
        return completed_mean


def missing_values(draws: Array, start: float) -> Lesson:
    steps: list[Step] = []
    fit = solve(model := UnitNormal(), draws, plain_steps(steps), start)
    means, missing, places = [step.params for step in steps], np.isnan(draws), np.arange(1, len(draws) + 1)
    low, high = np.nanmin([*draws, start]), np.nanmax([*draws, start])
    low, high = low - (margin := max(0.16 * (high - low), 1)), high + margin
    ends = [0.4, len(draws) + 0.6]

    def completed(mean: float) -> list[Mark]:
        filled = np.nan_to_num(draws, nan=mean)
        texts = [number(value) if len(draws) <= 10 else "" for value in filled]
        return [
            mark("line", GREY, x=ends, y=mean, dashed=True),
            mark("dots", np.where(missing, ORANGE, BLUE).tolist(), x=places, y=filled, size=7),
            mark("text", x=places, y=filled, text=texts, lift=17),
        ]

    grid = np.linspace(low, high, 120)
    curve = np.array([model.expect(mean, draws)[1] for mean in grid])

    def bound(old: Step, new: Step) -> list[Mark]:
        # The bound is the log-likelihood less the KL divergence of the missing draws' old law from their new one.
        lower = curve - missing.sum() * (grid - old.params) ** 2 / 2
        peak = new.log_likelihood - missing.sum() * (new.params - old.params) ** 2 / 2
        return [
            mark("line", x=grid, y=curve),
            mark("line", ORANGE, x=grid, y=lower),
            mark("line", GREY, x=[new.params] * 2, y=[peak, new.log_likelihood], dashed=True),
            mark(
                "dots",
                [GREY, ORANGE, INK],
                x=[old.params, new.params, new.params],
                y=[old.log_likelihood, peak, new.log_likelihood],
                size=5,
            ),
        ]

    floor, top = min(steps[0].log_likelihood, curve.max() - 2), curve.max()
    charts = [
        chart(
            E_STEP + "expect the missing values",
            "Each missing value is expected to equal the current mean, the dashed line.",
            (axis("Draw", ends[0], ends[1], whole=True), axis("Value", low, high)),
            [completed(old.params) for old, _ in moves(steps)],
            {"observed": BLUE, "expected": ORANGE},
        ),
        chart(
            M_STEP + "climb the lower bound",
            "The E-step makes a bound that touches the log-likelihood at the old mean. The new mean, the average of "
            "all the values, is the top of that bound, so the log-likelihood there is at least as high.",
            (axis("Mean", low, high), axis("Log-likelihood", floor - 0.2 * (top - floor), top + 0.08 * (top - floor))),
            [bound(old, new) for old, new in moves(steps)],
            {"log-likelihood": INK, "lower bound": ORANGE, "where they touch": GREY},
        ),
    ]
    spelled = ", ".join("?" if value != value else number(value) for value in draws)
    story = f"Draws from a normal distribution with variance 1 came out as {spelled}. What is its mean?"
    return Lesson("missing", "Missing values", story, steps, fit.converged, {"mean": means}, charts)


def two_normals(truth: Sequence[float], start: Sequence[float], rng: np.random.Generator) -> Lesson:
    points = rng.normal(np.where(rng.random(N_POINTS) < FIRST_SHARE, *truth))[:, None]
    steps: list[Step] = []
    given = {"weights": [0.5, 0.5], "means": start, "covariances": 1.0}
    settings = plain_steps(steps)
    fitted = fit_mixture(Gaussian(), 2, points, start=given, fixed=["covariances"], tol=TOL_A_ROW, settings=settings)
    low, high = min(points.min(), *start) - 1, max(points.max(), *start) + 1
    counts, edges = np.histogram(points, 48, (low, high))
    middles, width, grid = (edges[:-1] + edges[1:]) / 2, edges[1] - edges[0], np.linspace(low, high, 140)

    def shared(step: Step) -> list[Mark]:
        shares = replace(fitted, params=step.params).probabilities(points)[:, 0]
        first = np.histogram(points[:, 0], edges, weights=shares)[0]
        bars = {"x": middles, "width": 0.9 * width}
        return [mark("bars", BLUE, y=first, **bars), mark("bars", ORANGE, base=first, y=counts, **bars)]

    def curves(step: Step, dashed: bool) -> list[Mark]:
        weights, normals = step.params
        heights = N_POINTS * width * weights[:, None] * Gaussian().column_density(normals, 0, grid)
        return [
            mark("line", shade, x=grid, y=y.round(2), dashed=dashed) for shade, y in zip(COLOURS, heights, strict=False)
        ]

    axes, key = (axis("Value", low, high), axis("Points", 0, 1.45 * counts.max())), {"first": BLUE, "second": ORANGE}
    data = mark("bars", PALE, x=middles, y=counts, width=0.9 * width)
    charts = [
        chart(
            E_STEP + "share out the points",
            "Each point is divided between the two normals by how likely each is to have made it.",
            axes,
            [shared(old) for old, _ in moves(steps)],
            key,
        ),
        chart(
            M_STEP + "refit each normal to its share",
            "Each mean becomes the average of its share of the points, and each weight the size of that share. The old "
            "curves are dashed.",
            axes,
            [[data, *curves(old, True), *curves(new, False)] for old, new in moves(steps)],
            key,
        ),
    ]
    means = np.array([step.params.components.means[:, 0] for step in steps])
    parameters = {
        "first mean": means[:, 0],
        "second mean": means[:, 1],
        "first weight": [s.params.weights[0] for s in steps],
    }
    story = (
        f"{N_POINTS:,} points were drawn from two normals with variance 1: {FIRST_SHARE:.0%} around {number(truth[0])} "
        f"and the rest around {number(truth[1])}. Which point came from which is hidden. Can EM find the means?"
    )
    remarks = []
    if start[0] == start[1]:
        remarks.append(SADDLE.format("normals"))
    elif steps[-1].params.weights.min() < 1 / N_POINTS:
        remarks.append("One normal ends without any points, and cannot win them back. Start it nearer to the data.")
    elif (means[-1, 0] - means[-1, 1]) * (truth[0] - truth[1]) < 0:
        remarks.append(SWITCHED.format(f"EM's first normal ends as the second group, around {number(truth[1])}"))
    return Lesson("normals", "Two Gaussians", story, steps, fitted.converged, parameters, charts, remarks)


def two_coins(heads: Sequence[int], flips: int, start: Sequence[float]) -> Lesson:
    rounds, steps = np.array(heads, float)[:, None], list[Step]()
    given, settings = {"probabilities": start}, plain_steps(steps)
    fitted = fit_mixture(Binomial(flips), 2, rounds, start=given, fixed=["weights"], tol=TOL_A_ROW, settings=settings)
    biases, places = np.array([step.params.components.probabilities[:, 0] for step in steps]), np.arange(len(heads))

    def shared(step: Step) -> list[Mark]:
        first = replace(fitted, params=step.params).probabilities(rounds)[:, 0]
        return [
            mark("bars", BLUE, x=places, y=first, width=0.7),
            mark("bars", ORANGE, x=places, base=first, y=1, width=0.7),
            mark("text", x=places, y=1, text=[f"{p:.2f}" * (len(heads) <= 12) for p in first], lift=10),
        ]

    key = {"coin A": BLUE, "coin B": ORANGE}
    ticks = [(i, str(heads[i])) for i in places[:: 1 + len(heads) // 21]]
    charts = [
        chart(
            E_STEP + "which coin was it?",
            "The probability that each round used coin A, given its heads and the current biases.",
            (axis(f"Heads in each round of {flips}", -0.6, len(heads) - 0.4, ticks), axis("Probability", 0, 1.1)),
            [shared(old) for old, _ in moves(steps)],
            key,
        ),
        _paths(
            "count each coin's heads",
            "Each bias becomes that coin's expected heads over its expected flips.",
            "Probability of heads",
            biases,
            key,
        ),
    ]
    story = (
        f"In each round one of two bent coins was picked at random, and flipped {flips} time{'s' * (flips > 1)}. The "
        f"heads were {listed(list(map(str, heads)), 20)}. Which coin was used is hidden. What are their biases?"
    )
    remarks = [SADDLE.format("coins")] if start[0] == start[1] else fitted.notes
    parameters = dict(zip(key, biases.T, strict=True))
    return Lesson("coins", "Two coins", story, steps, fitted.converged, parameters, charts, remarks)


def blood_groups(counts: Mapping[str, int], start: Sequence[float]) -> Lesson:
    system, steps = choose_system(counts, "abo"), list[Step]()
    fit = estimate_alleles(system, counts, plain_steps(steps, 1e-12), dict(zip("ABO", start, strict=True))).fit
    steps = steps[: next((i for i, step in enumerate(steps) if i and not step.iteration), None)]  # the first climb
    genotypes, shades = ["A/A", "A/O", "B/B", "B/O", "A/B", "O/O"], [BLUE, BLUE, ORANGE, ORANGE, GREY, GREY]

    def shared(step: Step) -> list[Mark]:
        estimate = describe(system, counts, replace(fit, params=step.params, converged=False), np.zeros(3, bool), 0)
        people = [estimate.genotype_counts[genotype] for genotype in genotypes]
        return [
            mark("bars", shades, x=range(6), y=people, width=0.7),
            mark("text", x=range(6), y=people, text=[number(round(n, 2)) for n in people], lift=10),
        ]

    frequencies = np.array([step.params for step in steps])
    key = {f"allele {name}": shade for name, shade in zip(system.alleles, COLOURS, strict=False)}
    charts = [
        chart(
            E_STEP + "split the groups into genotypes",
            "People of group A are divided between A/A and A/O by the current frequencies, and likewise group B.",
            (axis("Genotype", -0.6, 5.6, enumerate(genotypes)), axis("Expected people", 0, 1.1 * max(counts.values()))),
            [shared(old) for old, _ in moves(steps)],
            {"group A": BLUE, "group B": ORANGE, "known for sure": GREY},
        ),
        _paths(
            "count the genes",
            "Each frequency becomes that allele's share of the expected copies.",
            "Frequency",
            frequencies,
            key,
        ),
    ]
    seen = listed([f"{n:,} {name}" for name, n in counts.items()])
    story = (
        f"A sample has the blood groups {seen}. Someone of group A may carry A/A or A/O, and which is hidden. How "
        "common are the alleles A, B and O?"
    )
    parameters = dict(zip(key, frequencies.T, strict=True))
    return Lesson("alleles", "ABO alleles", story, steps, len(steps) <= MOST_STEPS, parameters, charts)


def _paths(title: str, caption: str, name: str, values: Array, key: Mapping[str, str]) -> dict:
    """Probabilities, a column each, as they move from step to step."""
    last, frames = len(values) - 1, shown(values)

    def so_far(t: int) -> list[Mark]:
        x = [0, *frames[: frames.index(t) + 1]]
        pairs = zip(key.values(), values[x].T, strict=True)
        lines = [mark(shape, shade, x=x, y=y, size=3) for shade, y in pairs for shape in ("line", "dots")]
        return [*lines, mark("text", x=[t] * len(key), y=values[t], text=[f"{p:.3f}" for p in values[t]], lift=12)]

    axes = axis("Step", -0.04 * last, 1.07 * last, whole=True), axis(name, 0, 1.08)
    return chart(M_STEP + title, caption, axes, map(so_far, frames), key)
