"""A mesh's textures, gathered from rendered views."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.editing.look import Look
from geoid_core.export.photo_detail import photo_details
from geoid_core.export.unwrapping import Unwrapped
from geoid_core.imaging import Planes, Rgb, pixel_centres, sample
from geoid_core.maths.camera import Camera
from geoid_core.maths.colour import SRGB_OFFSET
from geoid_core.maths.depth import reproject
from geoid_core.maths.materials import Maps
from geoid_core.runtime.progress import track
from geoid_core.splat.gbuffer import GBuffer, draw
from geoid_core.stage import Stage

SAME_DEPTH = 0.02
"""A share of the depth."""
STEEPEST = 0.3
"""The least cosine between the mapped normal and the mesh's own."""


class Textures(NamedTuple):
    maps: Maps
    normals: Rgb
    """In tangent space, as n / 2 + 1 / 2."""


@torch.no_grad()
def bake_textures(stage: Stage, look: Look, mesh: Unwrapped, cameras: Sequence[Camera], size: int) -> Textures:
    edited = stage.editor.surfaces(look)
    gaussians, trained = edited.gaussians, stage.scene.gaussians
    used, face, barycentric = _rasterise_uv(mesh.triangles, mesh.uv, size)
    vertices = torch.cat([mesh.positions, mesh.normals, mesh.tangents], 1)
    texels = F.embedding_bag(mesh.triangles[face], vertices, per_sample_weights=barycentric, mode="sum")
    points, normals, tangents, handedness = (part.contiguous() for part in texels.split([3, 3, 3, 1], 1))
    normals = F.normalize(normals)

    # Where an edit has repainted or moved a surface, the photos no longer show it.
    is_as_shot = ~edited.is_repainted & (gaussians.means == trained.means[edited.source]).all(1)
    gbuffers = (draw(gaussians, camera, is_as_shot[:, None].float()) for camera in track(cameras, "Baking textures"))
    views = ((each, torch.cat([each.maps, each.normals, each.colour])) for each in gbuffers)
    values, is_seen = _mean_of_views(points, normals, views, planes=9)
    maps, mapped_normals, shows_in_photos = values.split([5, 3, 1], 1)
    nearest = KDTree(gaussians.means.cpu()).query(points[~is_seen], range(1, 9), eps=1, workers=-1)[1]
    maps[~is_seen] = gaussians.materials.cpu()[nearest.clip(max=len(gaussians) - 1)].mean(1)
    detail = _mean_of_views(points, normals, photo_details(stage), planes=3)[0] * shows_in_photos
    maps[:, :3] = (maps[:, :3] + SRGB_OFFSET) * detail.exp() - SRGB_OFFSET

    tangents = F.normalize(tangents - normals * (tangents * normals).sum(1, keepdim=True))
    frames = torch.stack([tangents, torch.linalg.cross(normals, tangents) * handedness.sign(), normals], 1)
    local = (frames * mapped_normals[:, None]).sum(2)
    local[:, 2].clamp_(min=STEEPEST)

    texture = torch.zeros(size, size, 8)
    texture[used] = torch.cat([maps, F.normalize(local) / 2 + 0.5], 1)
    # Every empty texel copies the nearest used one, so that no filter or mip level reads a seam.
    rows, columns = ndimage.distance_transform_edt(~used.numpy(), return_distances=False, return_indices=True)
    return Textures(*texture[rows, columns].permute(2, 0, 1).split([5, 3]))


def _mean_of_views(
    points: Tensor, normals: Tensor, views: Iterable[tuple[GBuffer, Planes]], planes: int
) -> tuple[Float[Tensor, "points planes"], Bool[Tensor, "points"]]:
    """Also whether any view saw each point. The others get zeros."""
    totals, offsets = torch.zeros(len(points), planes + 1), (points * normals).sum(1)
    for gbuffer, values in views:
        eye = points.new_tensor(gbuffer.camera.position)
        height = normals @ eye - offsets
        facing = (height > 0).nonzero()[:, 0]
        where, gap = reproject(points[facing], gbuffer.camera, gbuffer.solid_depth.cpu())
        is_in_view = gap.abs() < SAME_DEPTH
        seen, where = facing[is_in_view], where[is_in_view]
        # A view counts by the square of its pixels per unit of surface, so the sharpest ones prevail.
        weight = (height[seen] / (eye - points[seen]).norm(dim=1) ** 3) ** 2
        totals.index_add_(0, seen, F.pad(sample(values.cpu(), where).T, (0, 1), value=1) * weight[:, None])
    return totals[:, :-1] / totals[:, -1:].clamp(min=1e-30), totals[:, -1] > 0


def _rasterise_uv(faces: Tensor, uv: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Which texels a triangle covers; and for each of those, the triangle and the weights of its corners."""
    import open3d

    flat = open3d.t.geometry.RaycastingScene()
    flat.add_triangles(F.pad(uv, (0, 1)).numpy(), faces.numpy().astype(np.uint32))
    rays = F.pad(pixel_centres((size, size)), (0, 4))
    rays[..., 2], rays[..., 5] = 1, -1
    hits = flat.cast_rays(rays.numpy())
    used = torch.from_numpy(hits["t_hit"].numpy()).isfinite()
    face = torch.from_numpy(hits["primitive_ids"].numpy().view(np.int32))[used].long()
    weights = torch.from_numpy(hits["primitive_uvs"].numpy())[used]
    return used, face, torch.cat([1 - weights.sum(1, keepdim=True), weights], 1)
