"""Putting a dataset where its E-step will run: in memory, streamed from a disk, on Dask workers or on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from emstep.data.dask.shared_file import through_file
from emstep.data.dataset import Dataset, Elsewhere, check_weights
from emstep.data.device import move_to, on_device
from emstep.data.pool import draw_by_label, pool_share, scaled
from emstep.data.scratch import is_mapped, row_slices
from emstep.errors import InputError
from emstep.families import Family


@contextmanager
def place(data: Dataset, family: Family, k: int, on_dask: bool = False, device: str = "cpu") -> Iterator[Dataset]:
    """`data`, put where the options say, for fits of up to k components of `family`.

    `on_dask` hands the rows to the current Dask client's workers, and `device` may be "cuda" or "cuda:N". Otherwise
    they stay where they are, and memory-mapped ones are streamed.
    """
    if device != "cpu" and on_dask:
        raise InputError("--device cannot go with --scheduler or --workers")
    if on_dask:
        with through_file(data, _sampled(data, family, k)) as shared:
            yield shared
    elif device != "cpu":
        yield on_device(data.replace(response=move_to(data.response, device)), k)
    else:
        yield streamed_if_mapped(data, family, k)


def streamed_if_mapped(data: Dataset, family: Family, k: int) -> Dataset:
    """Memory-mapped rows are encoded afresh, a block at a time, on every pass."""
    stays = data.elsewhere or not is_mapped(data.response) or not data.response.size
    return data if stays else _sampled(data, family, k)


def _sampled(data: Dataset, family: Family, k: int) -> Dataset:
    """Sequences are left whole, for the model to sample in its own way."""
    elsewhere = Elsewhere(len(data), lambda encode: encode(data), mapped=data)
    if data.offsets is not None:
        return data.replace(elsewhere=elsewhere)
    if data.weights is not None and data.weights.shape != (len(data),):
        check_weights(data.weights, len(data))
    share, drawn, total = pool_share(len(data), data.response.shape[1], k), [], 0.0
    for seed, rows in enumerate(row_slices(data.response)):
        part = data.take(rows)
        if part.weights is not None:
            check_weights(part.weights, len(part), first_row=rows.start)
        total += part.total_weight
        how = share, family.needs_every_value, seed
        positions, weights = draw_by_label(part.response.T, part.get("labels"), len(part), part.weights, *how)
        drawn.append((rows.start + positions, weights))
    positions, weights = map(np.concatenate, zip(*drawn, strict=True))
    sample = data.take(positions)
    return sample.replace(weights=scaled(weights, total), elsewhere=elsewhere._replace(positions=positions))
