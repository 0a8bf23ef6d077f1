"""Judging each E-step: whether a climb keeps it, whether it has converged, and which move it tries next."""

from math import inf
from typing import Any

from emstep.engine.state import (
    ARRIVE,
    EXTRAPOLATE,
    FAILED,
    FELL,
    GOING,
    GRADIENT,
    INVALID,
    LAND,
    M_STEP,
    MOVED,
    NEWTON,
    PLAIN,
    PROJECTION,
    REST,
    SLACK,
    UNITS,
    VECTORS,
)
from emstep.engine.values import Array

RESOLUTION = 1e-15  # a relative change in the objective that float64 cannot tell from none
ROUNDING = 1e-10  # the relative fall that long sums can explain
FIRST_LEAP = 5  # E-steps; the first steps bend too much to extrapolate
SHORTEST_STRIDE = 1.5  # below this a SQUAREM update gains less than the plain steps that it costs
STRIDE_GROWTH = 4.0  # Varadhan & Roland's factor for the longest stride allowed


def judge(state: Array, rows: Array, totals: Array, history: Array, tick: int, limits: Array) -> int:
    """Take in one E-step of each of `rows`, and return the bits of what they need next.

    `totals` is (2, rows): the log-likelihoods and log priors. `limits` is tol, the most E-steps, the most updates,
    whether to accelerate, and the fields of a `Goal`.
    """
    needs = 0
    for place in range(len(rows)):
        climb = state[rows[place]]
        if climb["judged"]:
            continue
        move, objective = climb["move"], totals[0, place] + totals[1, place]
        valid = abs(objective) < inf
        kept = False
        if move == PLAIN:
            if valid:
                kept = _judge_plain(climb, objective)
            else:
                climb["failure"] = INVALID
            if not kept and not climb["failure"]:
                needs |= SLACK
                continue
        elif move == NEWTON:
            kept = _judge_newton(climb, objective - climb["objective"], valid)
        elif move != ARRIVE:
            kept = _judge_squarem(climb, objective - climb["objective"], valid)
        climb["judged"] = True
        if valid and move != ARRIVE:
            climb["n_expect"] += 1
        if kept:
            if move != PLAIN:
                _note_leap(climb, objective - climb["objective"])
            climb["latest"] = abs(objective - climb["objective"])
            climb["log_likelihood"], climb["objective"] = totals[0, place], objective
            climb["tick"], climb["place"] = tick, place
            climb["n_iter"] += 1
            history[rows[place], climb["n_iter"], 0] = totals[0, place]
            history[rows[place], climb["n_iter"], 1] = objective
            needs |= MOVED
        if climb["failure"]:
            climb["move"] = REST
            needs |= FAILED | VECTORS
        elif kept or move == ARRIVE:
            needs |= _plan(climb, limits)
        elif climb["move"] == LAND:
            needs |= GOING | VECTORS | M_STEP
        else:
            needs |= GOING | VECTORS | (PROJECTION if climb["move"] == NEWTON else 0)
    if not needs & SLACK:
        for row in rows:
            state[row]["judged"] = False
    return needs


def _plan(climb: Any, limits: Array) -> int:
    """Choose the first move from a new point."""
    tol, n_expect = limits[0], climb["n_expect"]
    behind, reach, margin = limits[4] - climb["objective"], limits[5], limits[6]
    hopeless = behind > 0 and (behind > reach * climb["latest"] or (behind < margin and climb["latest"] < margin))
    if hopeless or climb["remaining"] < tol or n_expect >= limits[1] or climb["n_iter"] >= limits[2]:
        climb["move"] = REST
        return VECTORS
    climb["move"], climb["fresh"] = PLAIN, True
    if not limits[3] or n_expect < FIRST_LEAP - 1:
        return GOING | M_STEP
    needs = GOING | M_STEP | VECTORS
    # Near the top the steps are plain, because the stopping rule needs two of their gains in a row.
    plain_gain = climb["latest"] if climb["after_plain"] else 0.0
    if n_expect < FIRST_LEAP or (climb["leap_gain"] < tol and plain_gain * climb["slowness"] < tol):
        return needs
    if n_expect >= climb["newton_after"]:
        climb["newton"], climb["newton_after"] = True, inf
    if climb["newton"]:
        climb["move"] = NEWTON
        return needs | GRADIENT | PROJECTION
    if climb["after_plain"]:
        climb["move"] = EXTRAPOLATE
        return needs | UNITS
    return needs


def _judge_plain(climb: Any, objective: float) -> bool:
    gain, size = objective - climb["objective"], 1 + abs(objective)
    settled = abs(gain) <= RESOLUTION * size
    if gain < 0 and not settled:
        slack = climb["slack"]
        if slack < 0:
            return False
        climb["slack"] = -1.0
        if -gain > slack + ROUNDING * size:
            climb["failure"], climb["fall"] = FELL, -gain
            return False
        settled = slack < inf
        if not settled:  # an inexact M-step will not stay on the top that quasi-Newton steps head for
            climb["newton"] = False
    gain = abs(gain)
    if settled:
        climb["remaining"] = 0.0
    elif climb["after_plain"]:
        climb["remaining"], climb["leap_gain"] = _projected_gain(climb, gain, RESOLUTION * size), inf
    if not climb["after_plain"] or abs(climb["base_gain"] - gain) > 20 * RESOLUTION * size:
        climb["base_gain"], climb["since_base"] = gain, 0.0
    climb["since_base"] += gain
    climb["after_plain"] = True
    return True


def _projected_gain(climb: Any, gain: float, noise: float) -> float:
    """The latest gain and all still to come if gains keep shrinking at this rate (Aitken; Böhning et al. 1994).

    On a slow climb two gains in a row differ by less than their rounding, so the rate is measured from a base that
    moves on only once the gain has clearly changed, and rounding is counted against stopping.
    """
    shrinkage = climb["base_gain"] - gain - noise
    if shrinkage <= 0:
        return inf
    # Just after a leap, fast directions hide the slow one from Aitken's ratio.
    return gain * max(climb["since_base"] / shrinkage, climb["slowness"])


def _note_leap(climb: Any, gain: float) -> None:
    earlier = climb["leap_gain"]
    climb["leap_gain"] = max(gain, min(earlier / 4, 100 * gain)) if earlier < inf else gain
    climb["remaining"], climb["after_plain"] = inf, False


def _judge_squarem(climb: Any, gain: float, valid: bool) -> bool:
    stride = climb["stride"]
    if not valid:
        climb["stride"] = (stride + 1) / 2
        climb["move"] = EXTRAPOLATE if climb["stride"] >= SHORTEST_STRIDE else PLAIN
    elif climb["move"] == EXTRAPOLATE:
        climb["move"] = LAND
    elif gain >= 0:
        if stride == climb["max_stride"]:
            climb["max_stride"] *= STRIDE_GROWTH
        # A stride mixes slow and fast directions, so it understates the slowest: it is doubled, and fades slowly.
        climb["slowness"] = max(2 * stride, 0.95 * climb["slowness"])
        return True
    else:
        climb["max_stride"], climb["move"] = max(STRIDE_GROWTH, stride / STRIDE_GROWTH), PLAIN
    return False


def _judge_newton(climb: Any, gain: float, valid: bool) -> bool:
    """Armijo's rule, with two tries."""
    length = climb["length"]
    promised = length * climb["rise"]
    if valid and gain > 0.05 * promised:
        climb["first_length"] = 2 * length if gain > 0.95 * promised else 1.0
        lead = promised / climb["em_rise"] if climb["em_rise"] > 0 else 1.0
        climb["slowness"] = max(max(lead, 1.0), 0.8 * climb["slowness"])
        return True
    if valid:
        climb["n_tried"] += 1
        climb["length"] = length * max(0.1, min(0.5, promised / (2 * (promised - gain))))  # the top of the parabola
    else:
        climb["length"] = length / 2
    check_newton(climb)
    return False


def check_newton(climb: Any) -> None:
    """If the step is not worth an E-step, take a plain one and forget the curvature learnt so far."""
    shortest = 1e-3 if climb["n_pairs"] else 1.0  # without curvature, length 1 is the plain step
    if not (0 < climb["rise"] < inf and climb["n_tried"] < 2 and climb["length"] > shortest):
        climb["first_length"] = 1.0 if climb["n_pairs"] or climb["n_tried"] else 2.0
        climb["n_pairs"], climb["move"] = 0, PLAIN
