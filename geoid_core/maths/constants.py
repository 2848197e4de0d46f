"""Small arrays on a device. Each ordinary copy to a GPU would make the host wait until all its work is done."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def constant(values: ArrayLike, like: Tensor) -> Tensor:
    """With the device and the type of `like`. Equal values are sent once and then shared, so never change one."""
    array = np.asarray(values, np.float64)
    return _sent(array.tobytes(), array.shape, like.device, like.dtype)


@lru_cache(8192)  # room for the poses and lenses of all training views
def _sent(content: bytes, shape: tuple[int, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor(np.frombuffer(content).reshape(shape), dtype=dtype).to(device, non_blocking=True)
