"""Per-view depth, whatever its source, and how it links one view's pixels to another's."""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from geoid_core.imaging import Mask, Plane, Size, resize, resize_nearest
from geoid_core.maths.depth import on_one_surface


class RawDepth(NamedTuple):
    """What a source of depth hands over, before other views have checked it. Aligned with the photo, at any size."""

    depth: Plane
    """z-depth in the dataset's units; 0 is unknown."""
    confidence: Plane

    def resized(self, size: Size) -> "RawDepth":
        """Interpolated along a surface, but not across an outline or into a hole."""
        nearest, confidence = (resize_nearest(plane, size) for plane in self)
        smooth = resize(self.depth[None], size)[0]
        return RawDepth(torch.where(on_one_surface(smooth, nearest), smooth, nearest), confidence)


@dataclass(frozen=True)
class ViewGeometry:
    depth: Plane
    confidence: Plane
    """0..1, and 0 exactly where depth is unknown."""
    sky: Mask
    """Too far away for any parallax."""
