"""Per-view depth, whatever its source, and how it links one view's pixels to another's."""

from dataclasses import dataclass
from typing import NamedTuple

from geoid_core.imaging import Mask, Plane


class RawDepth(NamedTuple):
    """What a source of depth hands over, before other views have checked it. Aligned with the photo, at any size."""

    depth: Plane
    """z-depth in the dataset's units; 0 is unknown."""
    confidence: Plane


@dataclass(frozen=True)
class ViewGeometry:
    depth: Plane
    confidence: Plane
    """0..1, and 0 exactly where depth is unknown."""
    sky: Mask
    """Too far away for any parallax."""
