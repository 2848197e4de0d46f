"""The edge-aware correction that pulls a view to its consensus."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Plane, Rgb, box_mean
from geoid_core.maths.colour import SRGB_OFFSET
from geoid_core.maths.filters import smooth_along_edges
from geoid_core.maths.materials import Maps, to_additive
from geoid_core.processing.consensus.dense import detail
from geoid_core.processing.consensus.targets import Targets

DRIFT = 0.3
"""How much a model's log albedo commonly drifts between views."""
BROAD_REACH, FINE_REACH = 0.08, 0.008
"""Of the two smoothings, as shares of the long side."""
BROAD_EVIDENCE, FINE_EVIDENCE = 0.02, 0.05
"""The mean weight of the targets around a pixel at which half of the change is made."""
EDGE = 0.06


class Correction(NamedTuple):
    change: Maps
    """To be added to `to_additive(maps)`."""
    trust: Plane
    """0..1: how much evidence stands behind it."""


def correct(maps: Maps, targets: Targets, photo: Rgb) -> Correction:
    """The difference to the targets, smoothed along edges. The view keeps its detail, and far from evidence, all."""
    wanted, long_side = to_additive(targets.maps) - to_additive(maps), max(maps.shape[1:])
    guide = torch.cat([photo, maps[:3], maps[3:] / 2])
    # A difference far beyond the usual drift may be a false match, and would paint a blotch. It counts only on a
    # surface whose depth is sure all round.
    sureness = smooth_along_edges(targets.weight, guide, BROAD_REACH * long_side, 4 * EDGE)
    plausible = DRIFT * (1 + 8 * sureness**6)
    weight = targets.weight / (1 + (wanted[:3].square().mean(0) / plausible**2) ** 3)
    weighted = torch.cat([wanted * weight, weight])

    total, evidence = smooth_along_edges(weighted, guide, BROAD_REACH * long_side, EDGE).split([5, 1])
    broad, trust = total / (evidence + BROAD_EVIDENCE), (evidence / (evidence + BROAD_EVIDENCE))[0]
    total, evidence = smooth_along_edges(weighted, guide, FINE_REACH * long_side, EDGE).split([5, 1])
    change = (total + FINE_EVIDENCE * broad) / (evidence + FINE_EVIDENCE)
    change[:3] -= _texture_is_the_photos(maps[:3], photo) * detail(change[:3])
    return Correction(change, trust)


def _texture_is_the_photos(albedo: Rgb, photo: Rgb) -> Float[Tensor, "1 height width"]:
    """0..1. Such texture is real and sharper than any average of views, so fusion leaves it alone."""
    drawn, seen = (detail(torch.log(image.mean(0, True) + SRGB_OFFSET)) for image in (albedo, photo))
    mismatch, texture = box_mean(torch.cat([(drawn - seen) ** 2, seen**2]), 3).split(1)
    return (1 - 2 * mismatch / (texture + 1e-5)).clamp(min=0)
