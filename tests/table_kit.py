"""Thresholds so low that a small table goes the way of one that is larger than memory."""

from contextlib import contextmanager

import pytest

from emstep.data import scratch
from emstep.data.tables import store


@contextmanager
def large(batch_rows=40):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch, "LARGEST_IN_MEMORY", 256)
        patch.setattr(scratch, "SLICE_CELLS", 3 * batch_rows)
        patch.setattr(store, "BATCH_CELLS", 0)
        patch.setattr(store, "FEWEST_BATCH_ROWS", batch_rows)
        yield
