"""Material maps in the dataset's encoding: sRGB albedo, then linear roughness and metallicity, as in glTF."""

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.colour import SRGB_OFFSET

Maps = Float[Tensor, "5 height width"]

CHANNELS = {"albedo": slice(0, 3), "roughness": slice(3, 4), "metallicity": slice(4, 5)}

NEUTRAL = (0.5, 0.5, 0.5, 0.6, 0.0)
"""What stands in for a missing channel: a grey, fairly rough non-metal."""


def to_additive(maps: Maps) -> Maps:
    """Albedo as its logarithm, so that adding to it is a change of light and leaves texture as it is."""
    return torch.cat([torch.log(maps[:3].clamp(min=0) + SRGB_OFFSET), maps[3:]])


def from_additive(maps: Maps) -> Maps:
    return torch.cat([torch.exp(maps[:3]).sub_(SRGB_OFFSET), maps[3:]]).clamp_(0, 1)
