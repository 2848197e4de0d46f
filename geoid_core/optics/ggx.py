"""The GGX microfacet lobe: its terms, and its integral over the hemisphere."""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Planes, sample


class Lobe(NamedTuple):
    """The specular lobe, integrated (Karis 2013). It reflects F0 · scale + bias of a uniform light."""

    scale: Tensor
    bias: Tensor
    lean: Tensor
    """The tangent part of its mean direction, as a share of the mirror direction's."""
    spread: Tensor
    """The roughness whose prefiltering kernel is as wide as it."""


def distribution(cos_half: Tensor, alpha: Tensor | float) -> Tensor:
    return alpha**2 / (math.pi * (cos_half**2 * (alpha**2 - 1) + 1) ** 2)


def visibility(cos_light: Tensor, cos_view: Tensor, alpha: Tensor) -> Tensor:
    """Smith's height-correlated masking and shadowing, over 4 cos θl cos θv."""
    a2 = alpha**2
    return 0.5 / (cos_light * (a2 + (1 - a2) * cos_view**2).sqrt() + cos_view * (a2 + (1 - a2) * cos_light**2).sqrt())


def prefilter_kernel(cosine: Tensor, roughness: Tensor | float) -> Tensor:
    """The lobe seen head-on, by the cosine of the angle to its axis. At roughness 1 it is the cosine lobe."""
    return distribution(((1 + cosine) / 2).clamp(0, 1).sqrt(), roughness**2 + 1e-4) * cosine.clamp(min=0)


def lobe(cos_view: Tensor, roughness: Tensor) -> Lobe:
    return Lobe(*sample(_lobe_table(cos_view.device), torch.stack([cos_view, roughness], -1)))


@cache
def _lobe_table(device: torch.device, size: int = 48) -> Planes:
    """By roughness down and view cosine across, from half vectors drawn in proportion to GGX."""
    centres = (torch.arange(size, dtype=torch.float64) + 0.5) / size
    roughness, cos_view = centres[:, None, None], centres[:, None]
    alpha, sin_view = roughness**2, (1 - cos_view**2).sqrt()
    index = torch.arange(1024, dtype=torch.float64) + 0.5
    cos_half = ((1 - index / 1024) / (1 + (alpha**2 - 1) * index / 1024)).sqrt()
    half_x = (1 - cos_half**2).sqrt() * torch.cos(index * math.pi * (3 - math.sqrt(5)))
    cos_between = (half_x * sin_view + cos_half * cos_view).clamp(min=0)
    light_x, light_z = 2 * cos_between * half_x - sin_view, (2 * cos_between * cos_half - cos_view).clamp(min=0)
    weight = 4 * visibility(light_z, cos_view, alpha) * light_z * cos_between / cos_half
    fresnel = (1 - cos_between) ** 5

    mean: Float[Tensor, "size size 2"] = torch.stack(
        [(weight * x).sum(-1) / weight.sum(-1) for x in (light_x, light_z)], -1
    )
    lean = -F.normalize(mean, dim=-1)[..., 0] / sin_view[:, 0]
    angles = torch.linspace(0, math.pi / 2, 4096, dtype=torch.float64)
    kernels = torch.stack([prefilter_kernel(angles.cos(), float(r)) * angles.sin() for r in centres])
    lengths = kernels @ angles.cos() / kernels.sum(1)
    spread = centres[(mean.norm(dim=-1, keepdim=True) - lengths).abs().argmin(-1)]
    return (
        torch.stack([(weight * (1 - fresnel)).mean(-1), (weight * fresnel).mean(-1), lean, spread]).float().to(device)
    )
