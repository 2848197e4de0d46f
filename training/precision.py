"""The number format that training computes in."""

import torch

DTYPE = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
"""A CPU without instructions for bfloat16 emulates it, several times slower than float32."""


def autocast() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=DTYPE is torch.bfloat16)
