"""From window scores to the probability that each window is a site, in place, under each site model.

Each kernel fills `ratios` with every sequence's log-likelihood ratio against the background, and returns the number
of trials in which a site could have come up. `priors` is the probability of each variant, given a site.
"""

from math import exp, inf, log, log1p

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.lanes import WIDTH

HIGHEST_SCORE = 400.0  # e^400 times a forward sum below RESCALE_AT still fits a float
RESCALE_AT = 1e100


@kernel
def at_most_one(scores: Array, starts: Array, priors: Array, rate: float, ratios: Array) -> float:
    """A sequence has a site with probability `rate`, equally likely in each window free of unknown letters."""
    shares, spilled = np.empty(len(priors)), np.empty(WIDTH)
    n_trials = 0.0
    for i in range(len(ratios)):
        top = -inf
        for v in range(len(priors)):
            highest, n_windows = lanes.spread(-inf), lanes.spread(0.0)
            for p in range(starts[i], starts[i + 1], WIDTH):
                score = lanes.load(scores, (v, p))
                highest = lanes.maximum(score, highest)
                n_windows += lanes.if_above(score, -inf, 1.0, 0.0)
            shares[v] = rate * priors[v] / max(lanes.total(n_windows), 1.0)
            lanes.store(spilled, (0,), highest)
            for lane in range(WIDTH):
                top = max(top, spilled[lane])
        has_window = top > -inf
        if rate < 1.0 or not has_window:
            top = max(top, 0.0)
        odds = (1.0 - rate) * exp(-top) if rate < 1.0 else 0.0
        for v in range(len(priors)):
            subtotal = lanes.spread(0.0)
            for p in range(starts[i], starts[i + 1], WIDTH):
                score = lanes.load(scores, (v, p)) - top
                # Below e^-40 of the best window, a window cannot change a float64 sum.
                weight = lanes.exp(score) if lanes.bits_above(score, -40.0) else lanes.spread(0.0)
                lanes.store(scores, (v, p), weight)
                subtotal += weight
            odds += shares[v] * lanes.total(subtotal)
        ratios[i] = 0.0
        if has_window:
            n_trials += 1.0
            ratios[i] = top + log(odds)
            for v in range(len(priors)):
                scale = shares[v] / odds
                for p in range(starts[i], starts[i + 1], WIDTH):
                    lanes.store(scores, (v, p), lanes.load(scores, (v, p)) * scale)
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
