"""A mesh laid flat in few pieces, with the frames in which its normal map is stored."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

SMOOTHING = 12
"""The charts are cut on a smoothed copy. On the mesh itself, every bump would start a new one."""
LARGEST_CHART = 0.025
"""A share of the surface. The time that a chart takes grows with the square of its size."""


class Unwrapped(NamedTuple):
    positions: Float[Tensor, "vertices 3"]
    normals: Float[Tensor, "vertices 3"]
    tangents: Float[Tensor, "vertices 4"]
    """As in glTF: along u, and then the sign of the direction that is up in the texture."""
    uv: Float[Tensor, "vertices 2"]
    """From the texture's top-left corner."""
    triangles: Int[Tensor, "faces 3"]


def unwrap(mesh: Any, texture_size: int) -> Unwrapped:
    import xatlas

    atlas, charts, packing = xatlas.Atlas(), xatlas.ChartOptions(), xatlas.PackOptions()
    charts.max_cost, charts.normal_deviation_weight, charts.roundness_weight = 16, 1, 0.01
    packing.resolution, packing.padding = texture_size, 2
    smooth = mesh.filter_smooth_taubin(SMOOTHING, 0.5, -0.4)
    # xatlas takes triangles below a fixed area for degenerate, so the mesh must not be small.
    smooth.scale(100 / smooth.get_axis_aligned_bounding_box().get_max_extent(), smooth.get_center())
    charts.max_chart_area = LARGEST_CHART * smooth.get_surface_area()
    atlas.add_mesh(np.asarray(smooth.vertices), np.asarray(smooth.triangles))
    atlas.generate(charts, packing)
    source, triangles, uv = atlas[0]
    positions, normals = (
        torch.tensor(np.asarray(part)[source]).float() for part in (mesh.vertices, mesh.vertex_normals)
    )
    normals = F.normalize(normals + torch.tensor([0, 0, 1e-6]))
    uv, triangles = torch.tensor(uv), torch.tensor(triangles.astype(int))
    return Unwrapped(positions, normals, _tangents(positions, normals, uv, triangles), uv, triangles)


def _tangents(positions: Tensor, normals: Tensor, uv: Tensor, triangles: Tensor) -> Float[Tensor, "vertices 4"]:
    (first, second), (first_uv, second_uv) = (
        (values[triangles[:, 1:]] - values[triangles[:, :1]]).unbind(1) for values in (positions, uv)
    )
    winding = (first_uv[:, :1] * second_uv[:, 1:] - second_uv[:, :1] * first_uv[:, 1:]).sign()

    def at_the_vertices(of_faces: Tensor) -> Tensor:
        corners = F.normalize(of_faces * winding, eps=1e-20).repeat_interleave(3, 0)
        return torch.zeros_like(positions).index_add_(0, triangles.flatten(), corners)

    along_u = at_the_vertices(first * second_uv[:, 1:] - second * first_uv[:, 1:])
    along_v = at_the_vertices(second * first_uv[:, :1] - first * second_uv[:, :1])
    along_u = along_u + 1e-4 * F.one_hot(normals.abs().argmin(1), 3)  # for a face with no area in the texture
    tangents = F.normalize(along_u - normals * (along_u * normals).sum(1, keepdim=True))
    v_runs_along_the_bitangent = (torch.linalg.cross(normals, tangents) * along_v).sum(1, keepdim=True) > 0
    return torch.cat([tangents, torch.where(v_runs_along_the_bitangent, -1.0, 1.0)], 1)
