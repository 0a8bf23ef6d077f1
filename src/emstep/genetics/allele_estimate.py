"""Allele frequencies from counts of phenotypes, with their errors and intervals."""

from collections.abc import Collection, Mapping
from itertools import islice
from math import exp, log, nan

import numpy as np
import scipy

from emstep.diagnostics import Diagnostic, Doubt, NoErrors, NotIdentified
from emstep.engine import Fit, Settings, solve, standard_errors
from emstep.engine.values import Array
from emstep.errors import InputError, InvalidParameters
from emstep.genetics.allele_result import AlleleFrequencies
from emstep.genetics.hardy_weinberg import HardyWeinberg, hardy_weinberg
from emstep.genetics.model import GeneCounting, Pairs
from emstep.genetics.result import logit_intervals
from emstep.genetics.starts import on_boundary, starting_point
from emstep.genetics.systems import System
from emstep.shell.coefficients import Z_95

TOL = 1e-13  # the frequencies are then right to about seven decimals
NEAR_ZERO = 1e-3  # a frequency below this is tried at zero; a higher mark costs a climb for more rare alleles
SLOW_CLIMB = 1000  # updates after which a climb is taken to be approaching the boundary, and side climbs give up
OTHER_STARTS = 6  # tried in a custom system for a second maximum; each costs a climb


class LowerMaximum(Doubt):
    """Another start reaches a higher likelihood."""


class OnBoundary(Diagnostic):
    """A frequency is estimated at 0 or 1."""


NOT_IDENTIFIED = NotIdentified(
    "Not identifiable: other frequencies fit these counts just as well, so there are no standard errors."
)
NOT_CONVERGED = NoErrors("No standard errors and no test: the fit has not reached its maximum.")
LOWER_PEAK = LowerMaximum(
    "This is not the highest maximum: another start climbs further. Leave out --start and --trace to find it."
)


def estimate_alleles(
    system: System,
    counts: Mapping[str, int],
    settings: Settings,
    start: Mapping[str, float] | None = None,
    fixed: Collection[str] = (),
) -> AlleleFrequencies:
    """`counts` are by the system's own names for its phenotypes."""
    if unknown := [name for name in start or () if name not in system.alleles]:
        raise InputError(f"the start names {unknown[0]!r}, but the alleles are {', '.join(system.alleles[:20])}")
    values, held = starting_point(system.alleles, start or {}, fixed)
    model, data = GeneCounting(len(values), None, held, sum(counts.values())), _classes(system, counts)
    chances = data.totals(data.weights(values))
    if not chances.all():
        phenotype = [name for name in counts if counts[name]][chances.argmin()]
        raise InputError(f"phenotype {phenotype} was seen, but is impossible while those frequencies are fixed")
    races = not (start or system.single_peaked or settings.callback) or (not start and settings.n_init)
    fit = solve(model, data, settings, None if races else values)
    if settings.tol and (fit.converged or fit.n_iter >= SLOW_CLIMB):
        near_zero = max(NEAR_ZERO, 0.005 / data.counts.sum())
        for allele in np.argsort(fit.params):
            if 0 < fit.params[allele] < near_zero and not held[allele]:
                fit = on_boundary(model, data, fit, settings, np.arange(len(values)) == allele)
    return describe(system, counts, fit, held, settings.seed)


def describe(system: System, counts: Mapping[str, int], fit: Fit, held: Array, seed: int | None) -> AlleleFrequencies:
    """All that follows from the frequencies in `fit`."""
    p, data = fit.params, _classes(system, counts)
    model = GeneCounting(len(p), None, held, data.counts.sum())
    observed = {name: counts.get(name, 0) for name in system.phenotypes}
    every = system.pairs(observed)
    weights = every.weights(p)
    chances = every.totals(weights)
    shared = weights * (every.counts / np.where(chances > 0, chances, 1))[every.owners()]
    genotype_counts: dict[str, float] = {}
    for a, b, people in sorted(zip(every.first.tolist(), every.second.tolist(), shared.tolist(), strict=True)):
        genotype_counts[system.spelled((a, b))] = genotype_counts.get(system.spelled((a, b)), 0.0) + people
    expected = chances * every.counts.sum()

    errors, intervals = np.full(len(p), nan), np.full((len(p), 2), nan)
    notes: list[Diagnostic] = [NOT_CONVERGED]
    test, identified = HardyWeinberg(note=NOT_CONVERGED), True
    at_edge = model.free_parameters(p).boundary & fit.converged & ((~held).sum() > 1)
    if fit.converged:
        notes = [] if system.single_peaked else _other_maxima(model, data, fit, seed)
        found = standard_errors(model, data, p, n_jobs=1)
        identified = found.identified and not any(isinstance(note, NotIdentified) for note in notes)
        if identified:
            errors, intervals = found.errors, logit_intervals(p, found.errors)
            for allele in np.flatnonzero(at_edge).tolist():
                intervals[allele] = _profile_interval(model, data, fit, allele)
            test = hardy_weinberg(system, every.counts, expected, p, held, seed)
        else:
            notes, test = [NOT_IDENTIFIED], HardyWeinberg(note="No Hardy-Weinberg test without identified frequencies.")
    names = np.array(system.alleles, object)
    if p[~held].tolist() == [1]:
        notes.append(OnBoundary(f"{names[~held][0]} is the only allele, so there is nothing to estimate."))
    if at_edge.any() and identified:
        remark = "Such a frequency has no standard error, and its interval comes from the profile likelihood."
        notes.append(OnBoundary(f"On the boundary, at 0 or 1: {', '.join(names[at_edge])}. {remark}"))
    return AlleleFrequencies(
        frequencies=dict(zip(names, p.tolist(), strict=True)),
        standard_errors=dict(zip(names, errors.tolist(), strict=True)),
        intervals={name: (low, high) for name, (low, high) in zip(names, intervals.tolist(), strict=True)},
        observed=observed,
        expected=dict(zip(observed, expected.tolist(), strict=True)),
        genotype_counts=genotype_counts,
        hardy_weinberg=test,
        boundary=names[at_edge].tolist(),
        fixed=names[held].tolist(),
        identified=identified,
        notes=notes,
        system=system,
        fit=fit,
    )


def _classes(system: System, counts: Mapping[str, int]) -> Pairs:
    if not any(counts.values()):
        raise InputError("there is nobody to count: every count is zero")
    return system.pairs({name: count for name, count in counts.items() if count})


def _with_room(model: GeneCounting, frequencies: Array, shares: Array) -> Array:
    """The fixed `frequencies`, with the rest of the total divided as `shares` are."""
    shares = np.where(model.fixed, 0, shares)
    return np.where(model.fixed, frequencies, shares * (1 - frequencies[model.fixed].sum()) / (shares.sum() or 1))


def _other_maxima(model: GeneCounting, data: Pairs, fit: Fit, seed: int | None) -> list[Diagnostic]:
    """The information is local: it cannot see a second peak of the same height, as when two alleles can be swapped."""
    settings, margin = Settings(tol=TOL, max_iter=SLOW_CLIMB, progress=False), 1e-7 + 1e-13 * data.counts.sum()
    for shares in islice(model.starts(data, np.random.default_rng(seed)), 1, 1 + OTHER_STARTS):
        other = solve(model, data, settings, _with_room(model, fit.params, shares))
        if abs(other.params - fit.params).max() > 0.01 and other.log_likelihood > fit.log_likelihood - margin:
            return [LOWER_PEAK if other.log_likelihood > fit.log_likelihood + 1e3 * margin else NOT_IDENTIFIED]
    return []


def _profile_interval(model: GeneCounting, data: Pairs, fit: Fit, allele: int) -> tuple[float, float]:
    """From a frequency of 0 or 1 to where the best log-likelihood has fallen by half of chi-square's 95% point."""
    edge, room = fit.params[allele], 1 - fit.params[model.fixed].sum()
    pinned = GeneCounting(model.n_alleles, None, model.fixed | (np.arange(model.n_alleles) == allele), model.n_people)
    settings = Settings(tol=1e-7, max_iter=SLOW_CLIMB, progress=False)

    def excess(log_distance: float) -> float:
        frequencies = fit.params.copy()
        frequencies[allele] = abs(edge - exp(log_distance))
        try:
            # The other zeros may have to rise, or may have to stay, and EM is slow to do either from the wrong side.
            starts = [_with_room(pinned, frequencies, fit.params + lift) for lift in (1e-3, 1e-12)]
            best = max(solve(pinned, data, settings, start).log_likelihood for start in starts)
        except InvalidParameters:
            return 100.0
        return log(max(fit.log_likelihood - best, 1e-20) / (Z_95**2 / 2))  # near linear, so the root comes quickly

    nearest, furthest = log(room * 1e-3 / data.counts.sum()), log(room) - 1e-9
    if excess(furthest) <= 0:
        distance = room
    else:
        distance = exp(nearest if excess(nearest) >= 0 else scipy.optimize.brentq(excess, nearest, furthest, xtol=1e-5))
    return (1 - distance, 1.0) if edge else (0.0, distance)
