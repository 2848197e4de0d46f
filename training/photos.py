"""What a random camera makes of the rendered views."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Size, size_of
from geoid_core.maths.colour import linear_to_srgb

Views = Float[Tensor, "views 9 height width"]
"""Radiance, linear albedo, roughness, metallicity and coverage."""
Photos = Float[Tensor, "views 3 height width"]


def load_views(folder: Path) -> Views:
    return torch.from_numpy(np.concatenate([np.load(path) for path in sorted(folder.glob("?????.npy"))])).movedim(3, 1)


def photograph(views: Views, size: Size) -> tuple[Photos, Tensor, Tensor]:
    """Photos of random parts of the views, their true maps, and each pixel's weight in a loss."""
    radiance, albedo, roughness, metallicity, coverage = _framed(views, size).split([3, 3, 1, 1, 1], 1)

    def jitter(deviation: float, channels: int = 1) -> Tensor:
        return torch.exp(deviation * torch.randn(len(views), channels, 1, 1))

    brightness = radiance.mean(1, keepdim=True).clamp(min=1e-4).sqrt()
    metered = (brightness.clamp(max=2) * (coverage + 0.2)).mean((2, 3), True) / (coverage + 0.2).mean((2, 3), True)
    radiance = radiance * 0.17 / metered**2 * jitter(0.3) * jitter(0.04, 3)
    shoulder = torch.rand(len(views), 1, 1, 1).sub(0.5).clamp(min=0)
    photo = linear_to_srgb(radiance * (1 + shoulder / 2) / (1 + shoulder * radiance))
    photo = (_styled(photo) + 0.004 * jitter(0.7) * torch.randn_like(photo)).clamp(0, 1)

    # The sky has no material. It is taught to come out as it looks, rough and not metal.
    sky = 1 - coverage
    albedo = linear_to_srgb(albedo / coverage.clamp(min=1e-3)) * coverage + sky * photo
    maps = torch.cat([albedo, roughness + 0.65 * sky, metallicity], 1)
    return photo.contiguous(memory_format=torch.channels_last), maps, coverage + 0.15 * sky


def _framed(views: Views, size: Size) -> Views:
    width, height = size_of(views)
    zoom = min(width / size[0], height / size[1]) ** float(torch.rand(()).sqrt())
    columns, rows = (round(side * zoom) for side in size)
    left, top = (int(torch.randint(spare + 1, ())) for spare in (width - columns, height - rows))
    window = views[..., top : top + rows, left : left + columns].float()
    window = F.interpolate(window, size[::-1], mode="bilinear", antialias=True).contiguous()
    return torch.where(torch.rand(len(views), 1, 1, 1) < 0.5, window, window.flip(-1))


def _styled(photo: Photos) -> Photos:
    """Uneven light, softness, contrast and a colour cast in the shadows, each on some of the photos.

    Without these, the only deep, warm shading that the network has seen is on gold, and it takes fur for metal.
    """

    def amount(most: float) -> Tensor:
        return most * torch.rand(len(photo), 1, 1, 1) * (torch.rand(len(photo), 1, 1, 1) < 0.4)

    field = F.interpolate(torch.randn(len(photo), 1, 3, 4), photo.shape[2:], mode="bicubic")
    photo = photo * torch.exp(amount(0.3) * field.clamp(max=0.7))
    photo = torch.lerp(photo, F.avg_pool2d(photo, 3, 1, 1, count_include_pad=False), amount(1)).clamp(0, 1)
    photo = torch.lerp(photo, photo**2 * (3 - 2 * photo), amount(1))
    return photo ** torch.exp(
        amount(0.2) * torch.tensor([-1.0, 0, 1])[:, None, None] * (torch.randn(len(photo), 1, 1, 1) / 2 + 0.5)
    )
