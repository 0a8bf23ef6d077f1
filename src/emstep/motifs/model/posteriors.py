"""From window scores to the probability that each window is a site, in place, under each site model.

Each kernel fills `ratios` with every sequence's log-likelihood ratio against the background, and returns the number
of trials in which a site could have come up. `priors` is the probability of each variant, given a site.
"""

from math import exp, inf, log, log1p

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import WIDTH

HIGHEST_SCORE = 400.0  # e^400 times a forward sum below RESCALE_AT still fits a float
RESCALE_AT = 1e100
# The central shares of a sequence's windows at which zones end. More zones fit a sharp peak, and chance, better.
ZONES = (0.08, 0.2, 0.45, 1.0)
FAINT = 1e-150  # keeps a usable window's weight above zero, which marks the others


@helper
def _zone_edge(zone: int, n_windows: int, side: int) -> int:
    """The first window of `zone` or one nearer the centre, or on the other side (1) the first past them."""
    outside = int(n_windows * (1.0 - ZONES[zone]) / 2)
    return n_windows - outside if side else outside


@helper
def _empty_into_zones(rows: Array, n_windows: int, zone_counts: Array) -> None:
    for kind in range(len(zone_counts)):
        for zone in range(len(ZONES)):
            for j in range(_zone_edge(zone, n_windows, 0), _zone_edge(zone, n_windows, 1)):
                zone_counts[kind, zone] += rows[kind, j]
                rows[kind, j] = 0.0


@kernel
def add_by_zone(scores: Array, starts: Array, n_windows: Array, bonuses: Array) -> None:
    for v in range(len(scores)):
        for i in range(len(n_windows)):
            for zone in range(len(ZONES)):
                step = bonuses[zone] - (bonuses[zone + 1] if zone + 1 < len(ZONES) else 0.0)
                for j in range(_zone_edge(zone, n_windows[i], 0), _zone_edge(zone, n_windows[i], 1)):
                    scores[v, starts[i] + j] += step


@kernel
def at_most_one(
    scores: Array,
    starts: Array,
    n_windows: Array,
    priors: Array,
    rate: float,
    zone_weights: Array,
    zone_counts: Array,
    ratios: Array,
) -> float:
    """A sequence has a site with probability `rate`, in one of its `n_windows` that is free of unknown letters.

    Each is as likely as its zone's weight, or all equally if there are no `zone_weights`. `zone_counts` (2, zones)
    gets the expected sites in each zone, and those that chance would put there for each unit of its weight.
    If it has no rows, only `ratios` is wanted, and `scores` is left in disorder.
    """
    shares, totals, spilled = np.empty(len(priors)), np.empty(len(priors)), np.empty(WIDTH)
    zoned, longest = len(zone_weights) > 0, 0
    for i in range(len(ratios) * zoned):
        longest = max(longest, starts[i + 1] - starts[i])
    # By window: the two counts, and the weight. They serve each run of sequences of one length.
    rows, n_laid_out = np.zeros((3, longest)), 0
    n_trials = 0.0
    for i in range(len(ratios)):
        if zoned and n_windows[i] != n_laid_out and n_windows[i] > 0:
            _empty_into_zones(rows, n_laid_out, zone_counts)
            n_laid_out = n_windows[i]
            for zone in range(len(ZONES) - 1, -1, -1):
                for j in range(_zone_edge(zone, n_laid_out, 0), _zone_edge(zone, n_laid_out, 1)):
                    rows[2, j] = zone_weights[zone]
        top, first = -inf, starts[i]
        for v in range(len(priors)):
            highest, usable = lanes.spread(-inf), lanes.spread(0.0)
            for p in range(first, starts[i + 1], WIDTH):
                score = lanes.load(scores, (v, p))
                highest = lanes.maximum(score, highest)
                usable += lanes.if_above(
                    score, -inf, lanes.load(rows, (2, p - first)) if zoned else lanes.spread(1.0), 0.0
                )
            totals[v] = max(lanes.total(usable), FAINT)
            shares[v] = rate * priors[v] / totals[v]
            lanes.store(spilled, (0,), highest)
            for lane in range(WIDTH):
                top = max(top, spilled[lane])
        has_window = top > -inf
        if rate < 1.0 or not has_window:
            top = max(top, 0.0)
        odds = (1.0 - rate) * exp(-top) if rate < 1.0 else 0.0
        for v in range(len(priors)):
            subtotal = lanes.spread(0.0)
            for p in range(first, starts[i + 1], WIDTH):
                score = lanes.load(scores, (v, p)) - top
                # Below e^-40 of the best window, a window cannot change a float64 sum.
                weight = lanes.exp(score) if lanes.bits_above(score, -40.0) else lanes.spread(0.0)
                if zoned:
                    weight = (weight + lanes.if_above(score, -inf, FAINT, 0.0)) * lanes.load(rows, (2, p - first))
                lanes.store(scores, (v, p), weight)
                subtotal += weight
            totals[v] = lanes.total(subtotal) / totals[v]
            odds += shares[v] * lanes.total(subtotal)
        ratios[i] = 0.0
        if has_window:
            n_trials += 1.0
            ratios[i] = top + log(odds)
            for v in range(len(priors) * len(zone_counts) // 2):
                scale = shares[v] / odds
                for p in range(first, starts[i + 1], WIDTH):
                    weight = lanes.load(scores, (v, p))
                    lanes.store(scores, (v, p), weight * scale)
                    if zoned:
                        exposure = lanes.if_above(weight, 0.0, scale * totals[v], 0.0)
                        lanes.store(rows, (0, p - first), lanes.load(rows, (0, p - first)) + weight * scale)
                        lanes.store(rows, (1, p - first), lanes.load(rows, (1, p - first)) + exposure)
    _empty_into_zones(rows, n_laid_out, zone_counts)
    return n_trials


@kernel
def any_number(
    scores: Array, starts: Array, n_known: Array, spans: Array, priors: Array, rate: float, ratios: Array
) -> float:
    """From left to right, a site starts with probability `rate` or else one background letter follows.

    The forward pass sums over all sets of sites that do not overlap. The backward pass needs only the share of each
    forward sum that came by each route, so it needs no scaling of its own. Scores must not exceed HIGHEST_SCORE.
    """
    n_variants, longest = len(spans), spans[-1]
    n_trials = 0.0
    for v in range(n_variants):
        offset = log(rate * priors[v]) - spans[v] * log1p(-rate)
        for p in range(0, scores.shape[1], WIDTH):
            lanes.store(scores, (v, p), lanes.exp(lanes.load(scores, (v, p)) + offset))
    for i in range(len(ratios)):
        start, n = starts[i], starts[i + 1] - starts[i]
        forward, stays, visits = np.empty(n + 1), np.empty(n + 1), np.zeros(n + 1)
        latest, log_scale = 1.0, 0.0
        forward[0] = latest
        for j in range(1, n + 1):
            arriving = 0.0
            for v in range(n_variants):
                if j >= spans[v]:
                    arriving += lanes.at(forward, (j - spans[v],)) * lanes.at(scores, (v, start + j - spans[v]))
            inverse = 1.0 / (latest + arriving)
            lanes.put(stays, (j,), latest * inverse)
            for v in range(n_variants):
                if j >= spans[v]:
                    place = (v, start + j - spans[v])
                    lanes.put(scores, place, lanes.at(forward, (j - spans[v],)) * lanes.at(scores, place) * inverse)
            latest += arriving
            lanes.put(forward, (j,), latest)
            if latest > RESCALE_AT:
                for k in range(max(0, j - longest), j + 1):
                    forward[k] *= inverse
                log_scale += log(latest)
                latest = forward[j]
        ratios[i] = log_scale + log(latest) + n_known[i] * log1p(-rate)
        n_trials += n_known[i]
        carried = 1.0
        for j in range(n, 0, -1):
            visit = lanes.at(visits, (j,)) + carried
            carried = visit * lanes.at(stays, (j,))
            for v in range(n_variants):
                if j >= spans[v]:
                    place = (v, start + j - spans[v])
                    posterior = visit * lanes.at(scores, place)
                    lanes.put(scores, place, posterior)
                    lanes.put(visits, (j - spans[v],), lanes.at(visits, (j - spans[v],)) + posterior)
    return n_trials


@kernel
def independent(scores: Array, starts: Array, priors: Array, rate: float, ratios: Array) -> float:
    """Every window is a site with probability `rate`, whatever its neighbours are. It has one spacer length."""
    n_trials = 0.0
    for i in range(len(ratios)):
        ratio, n_windows = lanes.spread(0.0), lanes.spread(0.0)
        for p in range(starts[i], starts[i + 1], WIDTH):
            usable = lanes.if_above(lanes.load(scores, (0, p)), -inf, 1.0, 0.0)
            top = lanes.spread(0.0)
            for v in range(len(priors)):
                top = lanes.maximum(lanes.load(scores, (v, p)), top)
            odds = (1.0 - rate) * lanes.exp(0.0 - top)
            for v in range(len(priors)):
                weight = rate * priors[v] * lanes.exp(lanes.load(scores, (v, p)) - top)
                lanes.store(scores, (v, p), weight)
                odds += weight
            for v in range(len(priors)):
                lanes.store(scores, (v, p), lanes.load(scores, (v, p)) / odds)
            ratio += usable * (top + lanes.ln(odds))
            n_windows += usable
        ratios[i] = lanes.total(ratio)
        n_trials += lanes.total(n_windows)
    return n_trials
