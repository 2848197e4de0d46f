"""From radiance to the pixels of a picture."""

from dataclasses import dataclass

import torch

from geoid_core.editing.look import Lighting, Tone
from geoid_core.imaging import Planes, Rgb
from geoid_core.maths.colour import linear_to_srgb, soft_shoulder

CLEAR_BELOW, SOLID_ABOVE = 0.15, 0.7
"""Coverages. A surface that is a little see-through would let a bright sky shine through it."""


@dataclass(frozen=True)
class Film:
    exposure: float
    """In stops."""
    tone: Tone

    @staticmethod
    def of(lighting: Lighting, auto_exposure: float) -> "Film":
        return Film(lighting.exposure + (auto_exposure if lighting.auto_exposure else 0), lighting.tone)

    def tone_map(self, radiance: Rgb) -> Rgb:
        """Linear radiance to sRGB."""
        exposed = radiance * 2**self.exposure
        return linear_to_srgb(soft_shoulder(exposed) if self.tone == "filmic" else exposed)

    def composite(self, radiance: Rgb, coverage: Planes, backdrop: Rgb) -> Rgb:
        """The tone-mapped surface over a backdrop in sRGB."""
        alpha = ((coverage - CLEAR_BELOW) / (SOLID_ABOVE - CLEAR_BELOW)).clamp(0, 1)
        return torch.lerp(backdrop, self.tone_map(radiance), alpha)
