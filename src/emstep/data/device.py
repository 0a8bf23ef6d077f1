"""Arrays on a GPU, from CuPy or PyTorch, handled through the array API."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from emstep.data.dataset import Dataset, Elsewhere, check_weights
from emstep.data.pool import draw_rows, pool_share, scaled
from emstep.engine.values import Array
from emstep.errors import InputError


class OnDevice(Dataset):
    """What a model's `Encode` receives when the response lies on a GPU."""


def is_on_gpu(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] == "cupy" or getattr(data, "is_cuda", False) is True


def move_to(values: Array, device: str) -> Any:
    """A PyTorch tensor on "cuda" or "cuda:N"."""
    try:
        import torch
    except ImportError as error:
        raise InputError("a GPU needs PyTorch: pip install 'emstep[gpu]'") from error
    number = device.partition(":")[2] or "0"
    if not (device.partition(":")[0] == "cuda" and number.isdecimal()):
        raise InputError(f"the device must be cpu, cuda or cuda:N, not {device!r}")
    if int(number) >= torch.cuda.device_count():
        raise InputError(f"there is no GPU {device!r}: PyTorch sees {torch.cuda.device_count()} CUDA devices here")
    with explaining_memory():
        return torch.asarray(np.ascontiguousarray(values), device=device, copy=True)


@contextmanager
def explaining_memory() -> Iterator[None]:
    """PyTorch and CuPy each have an error of this name."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ != "OutOfMemoryError":
            raise
        raise InputError(
            "the GPU has run out of memory: a fit needs room for the data and 1 GiB more. "
            "Free some, give the data as float32, or fit on the CPU"
        ) from error


def plain_tensor(array: Any) -> Any:
    """Without PyTorch's record of gradients, which would grow with every step."""
    return array.detach() if getattr(array, "requires_grad", False) else array


def to_host(array: Any) -> Array:
    array = plain_tensor(array)
    if "bfloat16" in str(array.dtype):  # NumPy has no such type
        array = array.float()
    return np.asarray(array_api().to_device(array, "cpu") if is_on_gpu(array) else array)


def array_api() -> Any:
    try:
        import array_api_compat
    except ImportError as error:
        raise InputError("GPU arrays need array-api-compat: pip install 'emstep[gpu]'") from error
    return array_api_compat


@explaining_memory()
def on_device(data: Dataset, k: int) -> Dataset:
    """For a dataset whose response is a GPU array. A sample of it comes to the host."""
    values, weights = plain_tensor(data.response), data.weights
    xp, where = array_api().array_namespace(values), array_api().device(values)
    if values.ndim != 2 or not values.shape[0] or not values.shape[1]:
        raise InputError(f"expected a table with rows and columns, not shape {tuple(values.shape)}")
    if others := data.arrays.keys() - {"response", "weights"}:
        raise InputError(f"a model with {' and '.join(sorted(others))} needs the CPU")
    n, d = values.shape
    if weights is not None:
        check_weights(weights, n)
    drawn, drawn_weights = draw_rows((), n, weights, pool_share(n, d, k), False, seed=0)
    sample = to_host(xp.take(values, xp.asarray(drawn, device=where), axis=0)).astype(float)
    whole = OnDevice(values, None if weights is None else xp.asarray(np.array(weights, order="C"), device=where))
    elsewhere = Elsewhere(n, lambda encode: encode(whole), drawn)
    return Dataset(sample, scaled(drawn_weights, n if weights is None else weights.sum()), elsewhere=elsewhere)
