"""The first Gaussians: discs laid on the dataset's depth, or else on its points."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.fitting.densify import SEEDED_SHARE, SUBJECT_RADIUS
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.training_set import TrainingViews
from geoid_core.fitting.views import TrainingView
from geoid_core.imaging import sample
from geoid_core.maths.camera import Camera, transform
from geoid_core.maths.depth import reproject
from geoid_core.maths.filters import smooth_along_edges
from geoid_core.maths.materials import CHANNELS, NEUTRAL
from geoid_core.maths.rays import pinhole_rays
from geoid_core.maths.rotations import Similarity, quat_from_z_axis
from geoid_core.maths.voxels import contracted, voxel_ids
from geoid_core.runtime.progress import warn
from geoid_core.scene.scene import BACKDROP_STRIDE, Scene
from geoid_core.splat.gaussians import Gaussians

Seeds = Float[Tensor, "points 11"]
"""Position, colour and maps."""

MOST_VIEWS = 48
MOST_BACKDROP_ROWS = 512
BLIND = 0.3
"""A depth is only a guess if the like pixels around it have less confidence than this, on average."""
CLEARANCE = 0.6
"""In the model's units, round each camera."""


def seed_scene(views: TrainingViews, plan: Plan) -> Scene:
    source, photos = views.source, len(views.cameras)
    for channel in CHANNELS.keys() - source.dataset.channels:
        warn(f"The dataset has no {channel} maps, so {channel} is {NEUTRAL[CHANNELS[channel].start]} everywhere.")
    spread = [views[view] for view in range(0, photos, math.ceil(photos / MOST_VIEWS))]
    points = read_points(source.dataset.points, source.frame)
    rows = min(max(views.cameras[0].size) // BACKDROP_STRIDE, MOST_BACKDROP_ROWS)
    return Scene(
        gaussians=seed_gaussians(spread, points, int(SEEDED_SHARE * plan.most_gaussians), plan.sh_degree),
        backdrop=torch.full((3, rows, 2 * rows), 0.0 if all(view.is_cut_out for view in spread) else 0.6),
        exposures=torch.zeros(photos, 3),
        cameras=views.cameras,
        photo_names=[source.dataset.frames[frame].name for frame in source.trained],
        frame=source.frame,
    )


def seed_gaussians(views: Sequence[TrainingView], points: Tensor | None, count: int, sh_degree: int) -> Gaussians:
    """At most `count`. `points`, in the model's frame, serve where the dataset has no depth."""
    generator = torch.Generator().manual_seed(0)
    eyes = torch.tensor(np.array([view.camera.position for view in views])).float()
    seeds = torch.cat([_from_depth(view, eyes, 8 * count // len(views), generator) for view in views])
    seeds = seeds[_unopposed(seeds[:, :3], views)]
    if len(seeds) < 100:
        if points is None or len(points) < 100:
            points = torch.randn(count, 3, generator=generator) * 0.4
        seeds = _from_points(points, views)
    seeds = _thinned(seeds, count)

    distances, nearest = map(torch.from_numpy, KDTree(seeds[:, :3]).query(seeds[:, :3], min(12, len(seeds))))
    around = seeds[nearest, :3] - seeds[nearest, :3].mean(1, keepdim=True)
    normals = torch.linalg.eigh(around.mT @ around).eigenvectors[..., 0]
    spacing = distances[:, 1:4].mean(1).float()
    radii = 0.7 * spacing.clamp(1e-5, 5 * float(spacing.median()))
    return Gaussians(
        means=seeds[:, :3].clone(),
        quats=quat_from_z_axis(normals),
        log_radii=radii.log()[:, None].repeat(1, 2),
        opacity_logits=torch.zeros(len(seeds)),
        colours=seeds[:, 3:6].clone(),
        colour_rest=torch.zeros(len(seeds), (sh_degree + 1) ** 2 - 1, 3),
        materials=seeds[:, 6:].clone(),
    )


def read_points(path: Path | None, model_from_dataset: Similarity) -> Float[Tensor, "points 3"] | None:
    import trimesh

    vertices = getattr(trimesh.load(path, "ply", process=False), "vertices", None) if path else None
    return None if vertices is None else model_from_dataset.points(torch.tensor(vertices)).float()


def _from_depth(view: TrainingView, eyes: Float[Tensor, "views 3"], count: int, generator: torch.Generator) -> Seeds:
    surface = view.surface
    if surface is None or not surface.confidence.any():
        return torch.zeros(0, 11)
    pixels = F.avg_pool2d(view.pixels / 255, surface.block)
    # Holes get a guess from their surroundings. Training moves or removes a wrong seed, but cannot make one.
    known = surface.depth > 0
    inverse = torch.where(known, 1 / surface.depth, 0)
    planes = torch.stack([inverse, known, surface.confidence])
    total, weight, support = smooth_along_edges(planes, pixels, 0.15 * max(known.shape), 0.4)
    guess = torch.where(weight > 1e-4, weight / total, surface.depth[known].quantile(0.95))
    depth = torch.where(known, surface.depth, guess)
    chance = torch.where(known, 1, surface.solidity) * count / known.numel()
    keep = torch.rand(known.shape, generator=generator) < chance
    local = (pinhole_rays(view.camera, depth.device, surface.block) * depth)[:, keep].T
    points, is_blind = transform(view.camera.world_from_camera, local), (support < BLIND)[keep]
    points[is_blind] = _clear_of_the_cameras(points[is_blind], points.new_tensor(view.camera.position), eyes)
    return torch.cat([points, pixels[:, keep].T], 1)


def _clear_of_the_cameras(
    points: Float[Tensor, "points 3"], eye: Float[Tensor, "3"], eyes: Float[Tensor, "views 3"]
) -> Float[Tensor, "points 3"]:
    """Further along their rays. A blank backdrop fits at any depth, and beside the cameras it would fog new views."""
    for _ in range(20):
        is_in_the_way = (torch.cdist(points, eyes).amin(1) < CLEARANCE) & (points[:, 2] > 0)
        points = torch.where(is_in_the_way[:, None], eye + 1.05 * (points - eye), points)
    return points


def _unopposed(points: Float[Tensor, "points 3"], views: Sequence[TrainingView]) -> Tensor:
    """Points that views do not see through, to a surface behind them or to the sky."""
    against, confirmed = torch.zeros(2, len(points))
    for view in views:
        if view.surface is not None:
            depth = torch.where(view.surface.solidity == -1, 1e6, view.surface.depth)
            gap = reproject(points, _of_blocks(view.camera, view.surface.block), depth)[1]
            against += gap.isfinite() & (gap > 0.06)
            confirmed += gap.abs() < 0.02
    return against <= 1 + confirmed


def _of_blocks(camera: Camera, block: int) -> Camera:
    size = camera.width // block * block, camera.height // block * block
    return Camera(*size, camera.fx, camera.fy, camera.cx, camera.cy, camera.world_from_camera)


def _from_points(points: Float[Tensor, "points 3"], views: Sequence[TrainingView]) -> Seeds:
    """Each takes its values from the nearest camera that has it in view."""
    values, nearest = (
        torch.tensor((0.5, 0.5, 0.5, *NEUTRAL)).repeat(len(points), 1),
        torch.full((len(points),), torch.inf),
    )
    for view in views:
        uv, depth, inside = view.camera.project(points)
        closer = inside & (depth < nearest)
        values[closer], nearest[closer] = sample(view.pixels / 255, uv[closer]).T, depth[closer]
    return torch.cat([points, values], 1)


def _thinned(seeds: Seeds, count: int) -> Seeds:
    """One a voxel, and the voxels grow beyond the subject."""
    space, edge = contracted(seeds[:, :3], SUBJECT_RADIUS), 1e-3
    while (voxel := voxel_ids(space, edge)).max() >= count:
        edge *= 1.1
    return seeds.new_zeros(int(voxel.max()) + 1, 11).index_add_(0, voxel, seeds) / voxel.bincount()[:, None]
