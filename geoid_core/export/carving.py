"""The surface for a mesh, from signed distances to the depth that the cameras see."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.export.grid import Grid
from geoid_core.imaging import box_max, sample, scaled_to
from geoid_core.maths.camera import Camera
from geoid_core.maths.framing import framing
from geoid_core.optics.emitter import dot
from geoid_core.runtime.progress import track
from geoid_core.scene.ground import Ground
from geoid_core.scene.scene import Scene
from geoid_core.scene.sightings import sightings_of
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import SOLID, draw

SOLID_VOXELS, OPEN_VOXELS = 5_000_000, 32_000_000
"""An open surface fills in only those near it."""
FINEST_VOXEL = 0.45
"""In training's pixels, at the cameras' usual distance of 1. Finer voxels fall between the views' depths."""
EVEN_WITHIN = 0.5
"""In the model's units."""
TRUNCATION = 2.5
"""Of the signed distance, in voxels."""
SEEN_THROUGH = 0.004, 0.008
"""In the model's units. Where firmer Gaussians bring the surface this much nearer, theirs is the true depth."""
OVERHANG, MOST_SWELL = 3.5, 1.8
"""Discs seen edge on are blurred beyond a curved surface, so training has shrunk it to keep its outline. It is swollen
again by this many times their radius and the spread of their normals, up to that many of training's pixels."""
EMPTY_WEIGHT = 0.3
"""Of a look through a voxel, against one at a surface in it. So a few near misses do not wear a rod away."""
GRAZING = 0.25
"""The cosine below which a surface counts as no steeper."""
NOTHING = 1e3
"""The depth where there is no surface."""
SIDE = 640
CHUNK = 2**18


class DepthView(NamedTuple):
    camera: Camera
    planes: Float[Tensor, "2 height width"]
    """Depth, and the cosine at which the surface is seen. That is 0 where the view says nothing."""


@torch.no_grad()
def carve_solid(scene: Scene, gaussians: Gaussians, cameras: Sequence[Camera], ground: Ground | None) -> Any:
    """A closed Open3D mesh. What no camera saw through is solid, down to the ground if it stands on one."""
    grid = Grid.over(*_bounds_of(gaussians), SOLID_VOXELS, FINEST_VOXEL / scene.cameras[0].fx)
    points, sizes = grid.points_and_sizes(cells := grid.all_cells())
    outward = sightings_of(gaussians, cameras).facing
    framed = (framing(camera, gaussians.means, SIDE) for camera in track(cameras, "Carving the surface"))
    views = (_depth_view(scene, gaussians, outward, camera) for camera in framed)
    sums, weights = _fused(points, TRUNCATION * sizes, views, is_all_in_frame=True)

    distances = _smoothed(((sums - 0.05) / (weights + 0.05)).view(grid.shape)).flatten()
    if ground and ground.height_of(gaussians.means).median() > 0:
        distances = distances.maximum(-ground.height_of(points) / (TRUNCATION * sizes))
    inner = distances.view(grid.shape)[1:-1, 1:-1, 1:-1]
    return grid.surface(cells, F.pad(inner, (1,) * 6, value=1).flatten())


@torch.no_grad()
def fuse_open(scene: Scene, gaussians: Gaussians, wanted: Gaussians, cameras: Sequence[Camera]) -> Any:
    """An Open3D mesh of what the cameras saw of the Gaussians, within the bounds of those that are wanted."""
    grid = Grid.over(*_bounds_of(wanted), OPEN_VOXELS, FINEST_VOXEL / scene.cameras[0].fx, EVEN_WITHIN)
    small = (draw(wanted, camera.resized(scaled_to(camera.size, SIDE // 2))) for camera in cameras)
    seen = [each.positions[:, (each.coverage[0] > SOLID) & ~each.outlines].T for each in small]
    points, sizes = grid.points_and_sizes(cells := grid.cells_near(torch.cat([wanted.means, *seen])))
    outward = sightings_of(gaussians, cameras).facing
    views = (_depth_view(scene, gaussians, outward, camera) for camera in track(cameras, "Fusing the surface"))
    sums, weights = _fused(points, TRUNCATION * sizes, views, is_all_in_frame=False)
    return grid.surface(cells, sums / weights)


def _smoothed(volume: Float[Tensor, "x y z"]) -> Float[Tensor, "x y z"]:
    """Lightly, which closes pinholes and leaves rods."""
    for axis in range(3):
        volume = volume.lerp((volume.roll(1, axis) + volume.roll(-1, axis)) / 2, 0.4)
    return volume


def _bounds_of(gaussians: Gaussians) -> tuple[Float[Tensor, "3"], Float[Tensor, "3"]]:
    reach = gaussians.log_radii.amax(1, keepdim=True).exp()
    return (gaussians.means - reach).amin(0), (gaussians.means + reach).amax(0)


def _depth_view(scene: Scene, gaussians: Gaussians, outward: Float[Tensor, "splats 3"], camera: Camera) -> DepthView:
    """Through a gap that no photo saw, the far wall shows from inside, and must not hollow the object."""
    gaussians = scene.as_wide_as_trained(gaussians, camera)
    soft = draw(gaussians, camera, gaussians.log_radii.mean(1, keepdim=True).exp())
    firm = draw(gaussians.firmed(), camera, outward)
    is_solid, rays = firm.coverage[0] > SOLID, F.normalize(firm.rays, dim=0)
    is_inside = dot(firm.colour, rays) > 0.3 * firm.coverage[0]
    cosine = dot(firm.surface_normals, -rays).clamp(min=0.1) * ~is_inside

    least, most = SEEN_THROUGH
    depth = soft.depth.lerp(firm.depth, (((soft.depth - firm.depth) * cosine - least) / (most - least)).clamp(0, 1))
    nearest = -box_max(-torch.where(is_solid, firm.depth, NOTHING)[None], 1)[0]
    depth = torch.where(is_solid, torch.where(firm.outlines, nearest, depth), NOTHING)
    swell = OVERHANG * soft.colour[0] * soft.normal_variance.sqrt()
    depth -= swell.minimum(MOST_SWELL * soft.depth / scene.cameras[0].fx) / cosine.clamp(min=GRAZING)
    return DepthView(camera, torch.stack([depth, torch.where(is_solid, cosine, 1)]))


def _fused(
    points: Float[Tensor, "voxels 3"], truncations: Tensor, views: Iterable[DepthView], *, is_all_in_frame: bool
) -> Float[Tensor, "2 voxels"]:
    """The weighted sum of each voxel's distances, which are 1 in open air, and the sum of the weights."""
    sums, weights = totals = torch.zeros(2, len(points), device=points.device)
    undecided = torch.arange(len(points), device=points.device)
    for index, view in enumerate(views):
        for rows in undecided.split(CHUNK):
            uv, z, in_frame = view.camera.project(points[rows])
            depth, cosine = sample(view.planes, uv, "nearest")
            off_the_surface = (depth - z) * cosine.clamp(min=GRAZING)
            distance = (off_the_surface / truncations[rows]).clamp(max=1).where(in_frame, 1)
            has_a_say = (z > 0) & (distance > -1) & (in_frame | is_all_in_frame)
            weight = torch.where(distance == 1, EMPTY_WEIGHT * (cosine > 0), cosine) * has_a_say
            sums[rows] += weight * distance
            weights[rows] += weight
        if index % 4 == 3:  # much is plainly air after a few looks
            undecided = undecided[(sums[undecided] < 8 * EMPTY_WEIGHT) | (sums[undecided] < weights[undecided] - 1e-3)]
    return totals
