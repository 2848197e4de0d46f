"""A camera turned to look at something."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.camera import Camera

WIDEST = 1.5
"""The tangent of half the field of view."""


def framing(camera: Camera, points: Float[Tensor, "points 3"], side: int, margin: float = 1.1) -> Camera:
    """A square one in the same place, turned and zoomed to hold the points."""
    middle = ((points.amin(0) + points.amax(0)) / 2).cpu().numpy()
    aimed = Camera.looking_at(middle, camera.position, -camera.world_from_camera[:3, 1], (side, side), fov=90)
    reach = float((margin * (2 * aimed.project(points)[0] - 1).abs().max()).clamp(0.01, WIDEST))
    return replace(aimed, fx=aimed.fx / reach, fy=aimed.fy / reach, in_model_frame=camera.in_model_frame)
