"""A mesh's material texture, gathered from rendered views."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.imaging import pixel_centres, sample
from geoid_core.maths.camera import Camera
from geoid_core.maths.depth import reproject
from geoid_core.maths.materials import Maps
from geoid_core.runtime.progress import track
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import draw


@torch.no_grad()
def bake_texture(
    gaussians: Gaussians,
    cameras: Sequence[Camera],
    vertices: Float[Tensor, "vertices 6"],
    faces: Int[Tensor, "faces 3"],
    uv: Float[Tensor, "vertices 2"],
    size: int,
) -> Maps:
    """`vertices` holds positions, then normals. `uv` starts at the texture's top-left corner."""
    used, face, barycentric = _rasterise_uv(faces, uv, size)
    surface = F.embedding_bag(faces[face], vertices, per_sample_weights=barycentric, mode="sum")
    points, normals = surface[:, :3].contiguous(), F.normalize(surface[:, 3:])
    totals = torch.zeros(len(points), 6)
    for camera in track(cameras, "Baking textures"):
        gbuffer = draw(gaussians, camera)
        depth, maps = gbuffer.solid_depth.cpu(), gbuffer.maps.cpu()
        where, gap = reproject(points, camera, depth)
        seen = (gap.abs() < 0.02).nonzero()[:, 0]
        sight = points.new_tensor(camera.position) - points[seen]
        # A view counts by the square of its pixels per unit of surface, so the sharpest ones prevail.
        weight = ((sight * normals[seen]).sum(1, keepdim=True).clamp(min=0) / sight.norm(dim=1, keepdim=True) ** 3) ** 2
        totals[seen] += F.pad(sample(maps, where[seen]).T, (0, 1), value=1) * weight

    values, unseen = totals[:, :5] / totals[:, 5:], totals[:, 5] == 0
    nearest = KDTree(gaussians.means.cpu()).query(points[unseen], workers=-1)[1]
    values[unseen] = gaussians.materials.cpu()[nearest]
    texture = torch.zeros(size, size, 5)
    texture[used] = values
    # Every empty texel copies the nearest used one, so that no filter or mip level reads a seam.
    rows, columns = ndimage.distance_transform_edt(~used.numpy(), return_distances=False, return_indices=True)
    return texture[rows, columns].permute(2, 0, 1)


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
