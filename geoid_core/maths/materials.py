"""Material maps in the dataset's encoding: sRGB albedo, then linear roughness and metallicity, as in glTF."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.colour import SRGB_OFFSET

Maps = Float[Tensor, "5 height width"]

CHANNELS = {"albedo": slice(0, 3), "roughness": slice(3, 4), "metallicity": slice(4, 5)}

NEUTRAL = (0.5, 0.5, 0.5, 0.6, 0.0)
"""What stands in for a missing channel: a grey, fairly rough non-metal."""


class Materials(NamedTuple):
    """The channels by name. They are packed into five planes only for filters and for the rasteriser."""

    albedo: Tensor
    roughness: Tensor
    metallicity: Tensor

    @staticmethod
    def unpack(packed: Tensor, dim: int = 0) -> "Materials":
        """Views, which keep that dimension."""
        return Materials(*packed.split([3, 1, 1], dim))


def to_additive(maps: Maps) -> Maps:
    """Albedo as its logarithm, so that adding to it is a change of light and leaves texture as it is."""
    albedo, roughness, metallicity = Materials.unpack(maps)
    return torch.cat([torch.log(albedo.clamp(min=0) + SRGB_OFFSET), roughness, metallicity])


def from_additive(maps: Maps) -> Maps:
    log_albedo, roughness, metallicity = Materials.unpack(maps)
    return torch.cat([torch.exp(log_albedo).sub_(SRGB_OFFSET), roughness, metallicity]).clamp_(0, 1)
