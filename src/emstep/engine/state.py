"""What a climb remembers between E-steps.

A climb is a small state machine that asks for one E-step per tick, so that any number of them can share each call of
the model. `stepping.judge` takes in the objectives and chooses every climb's next move; `acceleration.propose` works
out where those moves lead. Both are plain Python that `compiled` turns into kernels for models that take batches.
"""

from math import inf
from typing import Any

import numpy as np

# A climb's next move, which is what its next E-step is for.
ARRIVE = 0  # none chosen yet
PLAIN = 1  # an EM step
EXTRAPOLATE = 2  # the first half of a SQUAREM update
LAND = 3  # its second half, an EM step from the extrapolated point
NEWTON = 4  # a quasi-Newton step
REST = 5

# What `judge` needs from the model before the next tick, as bits.
M_STEP = 1
VECTORS = 2  # parameters as flat vectors; without this, the result of the M-step is the next batch as it stands
UNITS = 4
GRADIENT = 8
PROJECTION = 16
SLACK = 32  # a plain step fell: set `slack` for the climbs not yet `judged`, and judge again
# What it has to tell.
MOVED = 64
FAILED = 128
GOING = 256

# Why a climb failed.
INVALID = 1
FELL = 2

MOST_PAIRS = 12  # moves that L-BFGS remembers; more cost time and save few E-steps

FIELDS: dict[str, Any] = {
    "move": ARRIVE,
    "fresh": False,  # it has just moved, and its vectors are still those of the point before
    "judged": False,
    "failure": 0,
    "log_likelihood": -inf,
    "objective": -inf,
    "tick": 0,  # the batch that holds its parameters and statistics,
    "place": 0,  # and its place there
    "n_iter": 0,
    "n_expect": 1,
    # Stopping
    "remaining": inf,  # the projected gain still to be had
    "latest": inf,  # the gain of the latest update
    "after_plain": False,
    "base_gain": 0.0,  # of an earlier plain step, against which the rate of convergence is measured
    "since_base": 0.0,  # the gains from that step on
    "leap_gain": inf,  # of the latest accelerated updates, unless the stopping rule has since failed
    "slowness": 1.0,  # about 1 / (1 - rate of convergence) in the slowest direction lately seen
    "slack": -1.0,  # how far the pending plain step may fall; negative if not asked for
    "fall": 0.0,
    # SQUAREM
    "stride": 0.0,
    "max_stride": 4.0,
    # Quasi-Newton
    "newton_after": inf,  # E-steps
    "newton": False,
    "has_target": False,  # see `Hooks.newton_target`
    "has_last": False,
    "n_pairs": 0,
    "next_pair": 0,
    "first_length": 1.0,
    "length": 1.0,
    "rise": 0.0,  # the slope along the direction,
    "em_rise": 0.0,  # and along the EM step
    "n_tried": 0,
    "shares": np.zeros(MOST_PAIRS),
    "curvatures": np.zeros(MOST_PAIRS),
}
RECORD = np.dtype([(name, np.result_type(value), np.shape(value)) for name, value in FIELDS.items()], align=True)
INITIAL = np.array([tuple(FIELDS.values())], RECORD)

# A climb's vectors, as rows of one array.
POSITION = 0
PREVIOUS = 1
FOLLOWING = 2  # one EM step on
CHANGE = DIRECTION = 3  # SQUAREM's first difference, or the quasi-Newton direction
BEND = EM_STEP = 4
SCRATCH = 5
LAST = 6  # three rows for quasi-Newton steps: the position, gradient and EM step at the one before
PAIRS = 9  # and three for each move that is remembered: the move, and the falls in gradient and EM step along it
