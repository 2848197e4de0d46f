"""What lies along a ray, or in a rectangle."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool
from numpy.typing import ArrayLike
from torch import Tensor

from geoid_core.editing.clouds import cloud_of
from geoid_core.editing.edits import Edited
from geoid_core.editing.look import Region
from geoid_core.editing.records import Vector
from geoid_core.editing.steps import Cloud, Material
from geoid_core.imaging import box_max
from geoid_core.maths.camera import Camera
from geoid_core.maths.depth import reproject
from geoid_core.maths.rotations import shortest_turn_to_z
from geoid_core.scene.scene import Scene
from geoid_core.scene.sightings import gathered
from geoid_core.scene.surroundings import weighted_quantile
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import SOLID, draw

PATCH = 5
"""The side, in a photo's pixels, of the little picture that is drawn along the ray."""
SKIN = 0.025
"""A share of the depth. The Gaussians of a surface lie this deep under it."""


class Hit(NamedTuple):
    """A place on the surface, in the dataset's frame."""

    point: Vector
    normal: Vector
    material: Material
    """As the maps gave it: sRGB albedo, roughness and metallicity."""
    trained_point: Vector
    """Where it was before any edit moved it."""

    def region(self, tolerance: float = Region.model_fields["tolerance"].default) -> Region:
        """The selection step that takes all that is connected to this place through like material."""
        return Region(point=self.trained_point, material=self.material).but(tolerance=tolerance)


@torch.no_grad()
def first_hit(scene: Scene, edited: Edited, origin: ArrayLike, direction: ArrayLike) -> Hit | None:
    """Of a ray in the model's frame with the scene as edits have shaped it."""
    world_from_camera = np.eye(4)
    world_from_camera[:3] = np.column_stack([shortest_turn_to_z(direction).T, np.asarray(origin, float)])
    focal = max(scene.cameras[0].fx, scene.cameras[0].fy)
    camera = Camera(PATCH, PATCH, focal, focal, PATCH / 2, PATCH / 2, world_from_camera)
    trained = scene.unrefined().gaussians
    gaussians = replace(edited.gaussians, materials=trained.materials[edited.source])
    ways_back, middle = trained.means[edited.source] - gaussians.means, PATCH // 2
    if draw(gaussians, camera).coverage[0, middle, middle] < SOLID:
        return None
    one_surface = _on_the_main_surface(gaussians, camera)
    gbuffer = draw(gaussians.where(one_surface), camera, ways_back[one_surface])
    place = camera.world_points(gbuffer.depth)[middle, middle]
    way_back = (gbuffer.colour / gbuffer.coverage)[:, middle, middle]
    point, trained_point = scene.frame.inverse().points(torch.stack([place, place + way_back]))
    normal = F.normalize(gbuffer.surface_normals.mean((1, 2)), dim=0).cpu().numpy() @ scene.frame.rotation
    material = gbuffer.maps[:, 1:-1, 1:-1].flatten(1).median(1).values
    return Hit._make(tuple(values.tolist()) for values in (point, normal, material, trained_point))


def _on_the_main_surface(gaussians: Gaussians, camera: Camera) -> Bool[Tensor, "splats"]:
    """At the median depth of what makes up the middle pixel. On an outline, the blend of all hangs in mid-air."""
    pixel = gaussians.means.new_zeros(1, PATCH, PATCH)
    pixel[0, PATCH // 2, PATCH // 2] = 1
    depths = camera.project(gaussians.means)[1]
    median = weighted_quantile(depths, gathered(gaussians, camera, pixel)[:, 0], 0.5)
    return (depths - median).abs() < SKIN * median


@torch.no_grad()
def visible_in(scene: Scene, edited: Edited, camera: Camera, low: ArrayLike, high: ArrayLike) -> Cloud | None:
    """What shows in a rectangle, whose corners are from 0 to 1, and not what is hidden behind that."""
    means = edited.gaussians.means
    uv, gap = reproject(means, camera, box_max(draw(edited.gaussians, camera).solid_depth[None], 1)[0])
    in_the_rectangle = ((uv >= uv.new_tensor(np.array(low))) & (uv <= uv.new_tensor(np.array(high)))).all(1)
    chosen = torch.zeros(len(scene.gaussians), dtype=torch.bool, device=scene.device)
    chosen[edited.source[in_the_rectangle & (gap > -SKIN) & camera.project(means)[2]]] = True
    return cloud_of(chosen, scene.gaussians.means, scene.frame) if chosen.any() else None
