"""How light gets about the scene, traced once so that a new light costs only sums.

Probes on a coarse mesh of the surface record, for a fixed set of directions, whether they see the sky or which other
probe. Each Gaussian reads from the probes nearest to it. Only suns are traced again, for every pixel.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.maths.camera import Camera
from geoid_core.maths.colour import srgb_to_linear
from geoid_core.maths.rotations import z_axis
from geoid_core.maths.sphere import sphere_directions
from geoid_core.maths.voxels import contracted, voxel_ids
from geoid_core.optics.light import Light, Source
from geoid_core.runtime.progress import reported
from geoid_core.scene.surface import TRUNCATION, drop_crumbs, fuse_surface, spread_cameras
from geoid_core.splat.gaussians import Gaussians

DIRECTIONS, CELLS = 384, 40
"""Cells group the directions for bounced light, which is smooth."""
VOXEL, OCCLUSION_FADE = 1 / 130, (0.45, 0.9)
"""In units of the subject's distance. Blockers fade out with distance, or a closed room would be black."""
CRUMB = 0.005
"""Loose pieces below this share of the mesh are floaters, whose shadows would seem to come from nothing."""
MOST_PROBES, NEAREST, BOUNCES = 30_000, 4, 3


@dataclass(frozen=True)
class ProbeLight:
    """The probes under one light."""

    diffuse: Float[Tensor, "probes 6"]
    """`sky_share` and `bounce` of `Surroundings`."""
    cells: Float[Tensor, "probes cells 3"]
    """The radiance of the surface that each cell sees, times how much of the cell is blocked."""


class Transport:
    def __init__(
        self, gaussians: Gaussians, cameras: list[Camera], distance: float, up: Float[np.ndarray, "3"]
    ) -> None:
        import open3d

        self.device, self.distance, self.voxel = gaussians.means.device, distance, VOXEL * distance
        self._up = torch.tensor(up).float()
        mesh = fuse_surface(gaussians, spread_cameras(cameras, 400, 40), self.voxel, 3.5 * distance)
        mesh = drop_crumbs(mesh, int(CRUMB * len(mesh.triangles))).compute_vertex_normals()
        self._tracer = open3d.t.geometry.RaycastingScene()
        if mesh.has_triangles():
            self._tracer.add_triangles(open3d.t.geometry.TriangleMesh.from_legacy(mesh))
        points, normals, probe_of_vertex = _place_probes(mesh, self.voxel)
        self._face_normals = F.pad(torch.tensor(np.asarray(mesh.triangle_normals)).float(), (0, 0, 0, 1))
        first_vertex = torch.tensor(np.asarray(mesh.triangles)[:, 0]).long()
        self._trace_probes(points, normals, F.pad(probe_of_vertex[first_vertex], (0, 1)))
        self._link(gaussians, points, normals)
        self.points, self.normals = points.to(self.device), normals.to(self.device)

    def lit_by(self, light: Light, materials: Float[Tensor, "splats 5"]) -> ProbeLight:
        sky = light.blurred(self._directions.T, 0.25).T
        direct, unblocked = self._open @ sky, self._cosines @ sky
        sky_share = (direct + 1e-20) / (unblocked + 1e-20)
        for sun in light.suns:
            share = self.sun_share(self.points, self.normals, sun.direction.expand_as(self.points))
            direct += ((self.normals @ sun.direction).clamp(min=0) * share)[:, None] * sun.irradiance / math.pi
        albedo = srgb_to_linear(materials[self._splat_of_probe, :3])
        bounce = torch.zeros_like(direct)
        for _ in range(BOUNCES):
            radiance = albedo * (direct + bounce)
            bounce = F.embedding_bag(self._seen, radiance, per_sample_weights=self._form_factors, mode="sum")
        cells = F.embedding(self._seen, radiance) * self._blocked[..., None]
        return ProbeLight(torch.cat([sky_share, bounce], 1), cells)

    def surroundings(
        self, probes: ProbeLight, gaussians: Gaussians, to_eye: Float[Tensor, "splats 3"], eye: Float[Tensor, "3"]
    ) -> Float[Tensor, "splats 10"]:
        """The planes of `Surroundings` for each Gaussian, on the side that `to_eye` leaves from."""
        sight = F.normalize(eye - self.points)
        mirror = 2 * (sight * self.normals).sum(1, keepdim=True).abs() * self.normals - sight
        roughness = gaussians.materials[self._splat_of_probe, 3:4]
        sharpness = 1 / (0.06 + 0.5 * roughness**2)
        weights = torch.softmax(sharpness * (mirror @ self._cells.T) + self._log_above, 1)
        share = 1 - (weights * self._blocked).sum(1, keepdim=True)
        values = torch.cat([probes.diffuse, share, (weights[:, None] @ probes.cells)[:, 0]], 1)
        front = (z_axis(gaussians.quats) * to_eye).sum(1, keepdim=True) > 0
        nearest, mix = (torch.where(front, near, far) for near, far in (self._nearest, self._mix))
        return F.embedding_bag(nearest, values, per_sample_weights=mix, mode="sum")

    def sun_share(
        self, points: Float[Tensor, "*points 3"], normals: Float[Tensor, "*points 3"], rays: Float[Tensor, "*points 3"]
    ) -> Float[Tensor, "*points"]:
        """How much light arrives along the rays. They start clear of the mesh, which is only near the surface."""
        origins, rays = (points + self.voxel * (1.5 * normals + rays)).cpu(), rays.cpu()
        distance, triangle = self._cast(origins, rays)
        # Fusion thickens thin boards, so a ray may start inside the mesh. Leaving it is not being blocked.
        leaving = (distance < 3 * TRUNCATION * self.voxel) & ((self._face_normals[triangle] * rays).sum(-1) > 0)
        beyond = origins[leaving] + (distance[leaving, None] + 0.1 * self.voxel) * rays[leaving]
        distance[leaving] = self._cast(beyond, rays[leaving])[0] if leaving.any() else 0
        return self._fade(distance).to(self.device)

    def _fade(self, distance: Tensor) -> Tensor:
        near, far = OCCLUSION_FADE
        return ((distance / self.distance - near) / (far - near)).clamp(0, 1)

    def _cast(self, origins: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """Distances, infinite for a miss, and the triangles hit, −1 for a miss."""
        import open3d

        hits = self._tracer.cast_rays(open3d.core.Tensor.from_numpy(torch.cat([origins, directions], -1).cpu().numpy()))
        return torch.from_numpy(hits["t_hit"].numpy()), torch.from_numpy(hits["primitive_ids"].numpy().view(np.int32))

    def _trace_probes(self, points: Tensor, normals: Tensor, probe_of_triangle: Int[Tensor, "triangles"]) -> None:
        directions, cells = sphere_directions(DIRECTIONS), sphere_directions(CELLS)
        cell_of = (directions @ cells.T).argmax(1)
        in_cell = F.one_hot(cell_of, CELLS).float()
        cosines = (normals @ directions.T).clamp(min=0)
        cosines /= cosines.sum(1, keepdim=True)
        blocked, seen = torch.zeros_like(cosines), torch.zeros(len(points), CELLS, dtype=torch.long)
        for index, direction in enumerate(reported(directions.unbind(), "Tracing shadows and bounced light")):
            above = (cosines[:, index] > 0).nonzero()[:, 0]
            distance, triangle = self._cast(
                points[above] + 0.5 * self.voxel * normals[above], direction.expand(len(above), 3)
            )
            # The ground never fades: light does not come up through it.
            blocked[above, index] = (
                distance.isfinite().float() if direction @ self._up < -0.1 else 1 - self._fade(distance)
            )
            hit = blocked[above, index] > 0
            seen[above[hit], cell_of[index]] = probe_of_triangle[triangle[hit].long()]
        above_horizon = (cosines > 0).float() @ in_cell
        self._directions, self._cells, self._seen = (
            directions.to(self.device),
            cells.to(self.device),
            seen.to(self.device),
        )
        self._cosines, self._open = cosines.to(self.device), (cosines * (1 - blocked)).to(self.device)
        self._form_factors = ((cosines * blocked) @ in_cell).to(self.device)
        self._blocked = (blocked @ in_cell / above_horizon.clamp(min=1)).to(self.device)
        self._log_above = (above_horizon + 1e-9).log().to(self.device)

    def _link(self, gaussians: Gaussians, points: Tensor, normals: Tensor) -> None:
        """Probes must face the same way as well as be near, or the two sides of a board would share their light."""
        means, axes, turn = gaussians.means.cpu(), z_axis(gaussians.quats).cpu(), 2 * self.voxel
        tree = KDTree(torch.cat([points, turn * normals], 1))
        ranks = [min(rank, len(points)) for rank in range(1, NEAREST + 1)]
        sides = [tree.query(torch.cat([means, sign * turn * axes], 1), ranks, eps=0.5, workers=-1) for sign in (1, -1)]
        self._nearest = [torch.from_numpy(index).to(self.device) for _, index in sides]
        closeness = [1 / (torch.from_numpy(apart).float() + self.voxel) ** 2 for apart, _ in sides]
        self._mix = [F.normalize(weight, p=1).to(self.device) for weight in closeness]
        self._splat_of_probe = torch.from_numpy(KDTree(means).query(points, workers=-1)[1]).to(self.device)


def sun_rays(sun: Source, height: int, width: int) -> Float[Tensor, "height width 3"]:
    """Each pixel of a 3 × 3 square aims at another part of the sun's disc, so a box blur gives the penumbra."""
    index = torch.arange(9.0, device=sun.direction.device)[:, None]
    across = F.normalize(torch.linalg.cross(sun.direction, torch.eye(3).to(index)[sun.direction.abs().argmin()]), dim=0)
    offsets = torch.cos(2.4 * index) * across + torch.sin(2.4 * index) * torch.linalg.cross(sun.direction, across)
    pattern = F.normalize(sun.direction + sun.radius * ((index + 0.5) / 9).sqrt() * offsets).view(3, 3, 3)
    return pattern.repeat(height // 3 + 1, width // 3 + 1, 1)[:height, :width]


def _place_probes(mesh: Any, voxel: float) -> tuple[Tensor, Tensor, Int[Tensor, "vertices"]]:
    """Vertices of the mesh, more of them near the middle of the scene; and each vertex's probe."""
    if not mesh.has_triangles():
        return torch.zeros(1, 3), torch.eye(3)[2:], torch.zeros(0, dtype=torch.long)
    points, normals = (torch.tensor(np.asarray(array)).float() for array in (mesh.vertices, mesh.vertex_normals))
    # Vertices that face different ways never share a probe.
    facing = 2 * normals.abs().argmax(1) + (normals.gather(1, normals.abs().argmax(1, keepdim=True))[:, 0] > 0)
    space, edge = contracted(points, 50 * voxel), voxel
    while (probe := (voxel_ids(space, edge) * 6 + facing).unique(return_inverse=True)[1]).max() >= MOST_PROBES:
        edge *= 1.15
    chosen = torch.zeros(int(probe.max()) + 1, dtype=torch.long)
    chosen.scatter_reduce_(0, probe, torch.arange(len(probe)), "amax")
    mean_normals = torch.zeros(len(chosen), 3).index_add_(0, probe, normals)
    return points[chosen], F.normalize(mean_normals), probe
