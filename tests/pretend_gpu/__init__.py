"""A pretend GPU: tensors that say they are on CUDA, hold CPU data and refuse to mix with other tensors.

It finds device mix-ups and counts traffic between host and device. It runs no CUDA code, so it says nothing of real
kernels, memory or speed.
"""

import sys
import threading
from contextlib import contextmanager

import pytest
import torch
import torch.utils.checkpoint

from tests.pretend_gpu import gsplat_kernels
from tests.pretend_gpu.tensors import PretendCuda, Traffic

ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_name": "Pretend GPU",
    "get_device_capability": (8, 6),
    "get_arch_list": ["sm_86"],
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "mem_get_info": (20 * 2**30, 24 * 2**30),
    "max_memory_allocated": 0,
    **dict.fromkeys(("set_device", "synchronize", "empty_cache", "manual_seed_all")),
}


@contextmanager
def pretend_gpu():
    """Yields the record of its traffic. Import libraries that probe CUDA as they load before this."""
    traffic = Traffic()

    def run_pretending(thread, run=threading.Thread.run):
        with PretendCuda(traffic):
            run(thread)

    with pytest.MonkeyPatch.context() as patch:
        for name, answer in ANSWERS.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        patch.setattr(threading.Thread, "run", run_pretending)
        patch.setitem(sys.modules, "gsplat.cuda._backend", gsplat_kernels)
        # Recomputing happens inside the backward pass, where nothing pretends. It changes no result, so it is skipped.
        patch.setattr(torch.utils.checkpoint, "checkpoint", _call)
        patch.setattr("geoid_core.processing.predictors.latent.checkpoint", _call)
        with PretendCuda(traffic):
            yield traffic


def _call(function, *arguments, use_reentrant):
    return function(*arguments)
