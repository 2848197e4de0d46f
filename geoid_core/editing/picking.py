"""What lies along a ray."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike

from geoid_core.editing.look import Material, Region, Vector
from geoid_core.maths.camera import Camera
from geoid_core.maths.rotations import shortest_turn_to_z
from geoid_core.scene.scene import Scene
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import SOLID, draw

PATCH = 5
"""The side, in a photo's pixels, of the little picture that is drawn along the ray."""


class Hit(NamedTuple):
    """A place on the surface, in the dataset's frame."""

    point: Vector
    normal: Vector
    material: Material
    """As trained: sRGB albedo, roughness and metallicity."""

    def region(self, tolerance: float = Region.model_fields["tolerance"].default) -> Region:
        """The selection step that takes all that is connected to this place through like material."""
        return Region(point=self.point, material=self.material).but(tolerance=tolerance)


@torch.no_grad()
def first_hit(scene: Scene, gaussians: Gaussians, origin: ArrayLike, direction: ArrayLike) -> Hit | None:
    """Of a ray in the model's frame with these of the scene's Gaussians."""
    world_from_camera = np.eye(4)
    world_from_camera[:3] = np.column_stack([shortest_turn_to_z(direction).T, np.asarray(origin, float)])
    focal = max(scene.cameras[0].fx, scene.cameras[0].fy)
    camera = Camera(PATCH, PATCH, focal, focal, PATCH / 2, PATCH / 2, world_from_camera)
    gbuffer, middle = draw(gaussians, camera), PATCH // 2
    if gbuffer.coverage[0, middle, middle] < SOLID:
        return None
    point = scene.frame.inverse().points(camera.world_points(gbuffer.depth)[middle, middle])
    normal = F.normalize(gbuffer.normals.mean((1, 2)), dim=0).cpu().numpy() @ scene.frame.rotation
    material = gbuffer.maps[:, 1:-1, 1:-1].flatten(1).median(1).values
    return Hit._make(tuple(values.tolist()) for values in (point, normal, material))
