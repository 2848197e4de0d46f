"""What refinement adds to a scene."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Rgb
from geoid_core.optics.emitter import DistantEmitter, Emitter
from geoid_core.optics.light import Light


@dataclass(frozen=True)
class EstimatedLight:
    """The light of the photos, in the model's frame, scaled so that radiance 1 is white in a typical photo."""

    sky: Rgb
    """A small panorama, without the emitters."""
    emitters: tuple[Emitter, ...]
    shoulder: float
    """Of the camera's tone curve. See `maths.colour.with_shoulder`."""
    trust: float
    """From 0, if it explains nothing of the photos' shading, to 1."""

    def prepared(self, device: torch.device) -> Light:
        sky = Light.from_map(self.sky.cpu(), device)
        suns = [emitter for emitter in self.emitters if isinstance(emitter, DistantEmitter)]
        lamps = tuple(emitter for emitter in self.emitters if emitter not in suns)
        return replace(sky, suns_in_map=[*suns, *sky.suns_in_map], lamps=lamps, is_captured=True)


@dataclass(frozen=True)
class Refinement:
    light: EstimatedLight
    mapped_materials: Float[Tensor, "splats 5"]
    """As the maps gave them. Selections go by these, and further training starts from them."""
