"""The device of this process."""

import os
from functools import cache

import torch

from geoid_core.errors import GeoidError
from geoid_core.runtime.gpu_support import unavailable_card, unsupported_card
from geoid_core.runtime.progress import warn


def own_device() -> torch.device:
    if not torch.cuda.is_available():
        warn_of_an_idle_card()
        return torch.device("cpu")
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    device = torch.device("cuda", torch.cuda.current_device())
    if problem := unsupported_card(device):
        raise GeoidError(problem)
    return device


@cache
def warn_of_an_idle_card() -> None:
    """Once, and not if the user has hidden it."""
    if "CUDA_VISIBLE_DEVICES" not in os.environ and (problem := unavailable_card()):
        warn(f"Using the CPU. {problem}")
