"""What one view is asked to become."""

from typing import NamedTuple

from geoid_core.imaging import Planes, Size, resize
from geoid_core.maths.materials import Maps


class Targets(NamedTuple):
    maps: Maps
    weight: Planes
    """One plane for all of the maps' planes, or one for each; 0 where the views say nothing."""

    def resized(self, size: Size) -> "Targets":
        weight = resize(self.weight, size)
        return Targets(resize(self.maps * self.weight, size) / weight.clamp(min=1e-9), weight)
