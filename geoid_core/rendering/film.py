"""From radiance to the pixels of a picture."""

from dataclasses import dataclass

from geoid_core.editing.look import Lighting, Tone
from geoid_core.imaging import Planes, Rgb
from geoid_core.maths.colour import (
    linear_to_srgb,
    pbr_neutral,
    soft_shoulder,
    srgb_to_linear,
    temperature_colour,
    with_shoulder,
)
from geoid_core.optics.emitter import Triple, column

CLEAR_BELOW, SOLID_ABOVE = 0.15, 0.7
"""Coverages. A surface that is a little see-through would let a bright sky shine through it."""


@dataclass(frozen=True)
class Film:
    gains: Triple
    """Exposure and white balance."""
    tone: Tone
    shoulder: float = 0
    """Of the camera that took the photos. It is the plain tone curve under their own light."""
    is_linear: bool = False
    """Whether pixels are radiance times the gains, with no curve and no limit."""

    @staticmethod
    def of(lighting: Lighting, auto_exposure: float, shoulder: float = 0, *, is_linear: bool = False) -> "Film":
        stops = lighting.exposure + (auto_exposure if lighting.auto_exposure else 0)
        gains = 2**stops / temperature_colour(lighting.white_balance)
        return Film(tuple(gains.tolist()), lighting.tone, shoulder, is_linear)

    def develop(self, radiance: Rgb) -> Rgb:
        exposed = radiance * column(self.gains, radiance)
        if self.is_linear:
            return exposed
        if self.tone == "filmic":
            return linear_to_srgb(soft_shoulder(exposed))
        if self.tone == "neutral":
            return linear_to_srgb(pbr_neutral(exposed))
        return linear_to_srgb(with_shoulder(exposed, self.shoulder) if self.shoulder else exposed)

    def copy(self, srgb: Rgb) -> Rgb:
        """The pixels of a finished picture, such as the captured one."""
        return srgb_to_linear(srgb) if self.is_linear else srgb


def opacity_of(coverage: Planes) -> Planes:
    return ((coverage - CLEAR_BELOW) / (SOLID_ABOVE - CLEAR_BELOW)).clamp(0, 1)
