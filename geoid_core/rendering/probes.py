"""Soft shadows and bounced light, traced once so that a new light costs only sums.

Probes on the scene's surface record, for a fixed set of directions, whether they see the sky or which other probe.
Each Gaussian reads from the probes nearest to it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.maths.colour import srgb_to_linear
from geoid_core.maths.rotations import z_axis
from geoid_core.maths.sphere import sphere_directions
from geoid_core.maths.voxels import contracted, voxel_ids
from geoid_core.optics.light import Light
from geoid_core.rendering.shadows import past_a_blocker, transmittance
from geoid_core.runtime.progress import reported
from geoid_core.scene.surface import Surface
from geoid_core.splat.gaussians import Gaussians

DIRECTIONS, CELLS = 384, 40
"""Cells group the directions for bounced light, which is smooth."""
MOST_PROBES = 30_000
NEAREST = 4
"""How many probes a Gaussian blends."""
BOUNCES = 3
BELOW_THE_HORIZON = -0.1
"""The height of a direction under which blockers never fade: light does not come up through the ground."""
SKY_BLUR = 0.25
"""The roughness whose lobe is as wide as the gaps between the directions."""


class Placement(NamedTuple):
    points: Float[Tensor, "probes 3"]
    normals: Float[Tensor, "probes 3"]
    probe_of_triangle: Int[Tensor, "triangles"]


class Visibility(NamedTuple):
    """What each probe sees."""

    cosines: Float[Tensor, "probes directions"]
    """Each direction's share of the irradiance, were nothing in the way."""
    open_cosines: Float[Tensor, "probes directions"]
    """The same, less what is blocked."""
    seen: Int[Tensor, "probes cells"]
    """The probe that a cell looks at."""
    form_factors: Float[Tensor, "probes cells"]
    blocked: Float[Tensor, "probes cells"]
    """The share of a cell's directions above the horizon that meet a surface."""
    log_cell_size: Float[Tensor, "probes cells"]
    """The logarithm of the number of those directions."""


class Blend(NamedTuple):
    """The probes that one side of each Gaussian reads."""

    probes: Int[Tensor, "splats nearest"]
    weights: Float[Tensor, "splats nearest"]


class Probes:
    def __init__(self, surface: Surface, gaussians: Gaussians, up: Float[np.ndarray, "3"]) -> None:
        device, placement = gaussians.means.device, _place(surface)
        self.surface = surface
        self.points = placement.points.to(device)
        self.normals = placement.normals.to(device)
        self.directions = sphere_directions(DIRECTIONS).to(device)
        self.cells = sphere_directions(CELLS).to(device)
        self.visibility = Visibility(*(part.to(device) for part in _trace(surface, placement, up)))

        # Probes must face the same way as well as be near, or the two sides of a board would share their light.
        means, axes = gaussians.means.detach().cpu(), z_axis(gaussians.quats.detach()).cpu()
        turn_cost = 2 * surface.voxel
        tree = KDTree(torch.cat([placement.points, turn_cost * placement.normals], 1))
        ranks = [min(rank, len(self.points)) for rank in range(1, NEAREST + 1)]

        def blend(facing: Tensor) -> Blend:
            apart, nearest = tree.query(torch.cat([means, turn_cost * facing], 1), ranks, eps=0.5, workers=-1)
            closeness = 1 / (torch.from_numpy(apart).float() + surface.voxel) ** 2
            return Blend(torch.from_numpy(nearest).to(device), F.normalize(closeness, p=1).to(device))

        self.front, self.back = blend(axes), blend(-axes)
        self.splat_of_probe = torch.from_numpy(KDTree(means).query(placement.points, workers=-1)[1]).to(device)

    def lit_by(self, light: Light, gaussians: Gaussians) -> "LitProbes":
        """`gaussians` are those that the probes were made for, with any materials."""
        visibility = self.visibility
        sky = light.blurred(self.directions.T, SKY_BLUR).T
        direct = visibility.open_cosines @ sky
        sky_share = (direct + 1e-20) / (visibility.cosines @ sky + 1e-20)
        for sun in light.suns:
            incident = sun.incident(self.points.T)
            towards = incident.direction.T
            arriving = transmittance(self.surface, self.points, self.normals, towards, incident.distance)
            cosine = (self.normals * towards).sum(1).clamp(min=0)
            direct = direct + (cosine * arriving)[:, None] * incident.irradiance.T / math.pi

        albedo = srgb_to_linear(gaussians.material.albedo[self.splat_of_probe])
        bounce = torch.zeros_like(direct)
        for _ in range(BOUNCES):
            radiance = albedo * (direct + bounce)
            bounce = F.embedding_bag(visibility.seen, radiance, per_sample_weights=visibility.form_factors, mode="sum")
        return LitProbes(
            self, sky_share, bounce, F.embedding(visibility.seen, radiance) * visibility.blocked[..., None]
        )


class Surroundings(NamedTuple):
    """What the rest of the scene does to the light at each point."""

    sky_share: Float[Tensor, "3 *points"]
    """The share of the sky's irradiance that arrives."""
    bounce: Float[Tensor, "3 *points"]
    """Irradiance / π from other surfaces."""
    mirror_share: Float[Tensor, "1 *points"]
    """The share of the specular lobe that sees the sky."""
    mirror_bounce: Float[Tensor, "3 *points"]
    """The radiance of the surfaces that the rest of it sees, times their share."""

    @staticmethod
    def unpack(planes: Float[Tensor, "10 *points"]) -> "Surroundings":
        return Surroundings(*planes.split([3, 3, 1, 3]))


@dataclass(frozen=True)
class LitProbes:
    """The probes under one light."""

    probes: Probes
    sky_share: Float[Tensor, "probes 3"]
    bounce: Float[Tensor, "probes 3"]
    cell_radiance: Float[Tensor, "probes cells 3"]
    """Of the surface that each cell sees, times how much of the cell is blocked."""

    def surroundings(self, gaussians: Gaussians, eye: Float[Tensor, "3"]) -> Float[Tensor, "splats 10"]:
        """`Surroundings`, packed for the rasteriser, on the side of each Gaussian that faces the eye."""
        probes = self.probes
        sight = F.normalize(eye - probes.points)
        mirror = 2 * (sight * probes.normals).sum(1, keepdim=True).abs() * probes.normals - sight
        sharpness = 1 / (0.06 + 0.5 * gaussians.material.roughness[probes.splat_of_probe] ** 2)
        lobe = torch.softmax(sharpness * (mirror @ probes.cells.T) + probes.visibility.log_cell_size, 1)
        mirror_share = 1 - (lobe * probes.visibility.blocked).sum(1, keepdim=True)
        mirror_bounce = (lobe[:, None] @ self.cell_radiance)[:, 0]
        packed = torch.cat([self.sky_share, self.bounce, mirror_share, mirror_bounce], 1)

        shows_front = (z_axis(gaussians.quats) * (eye - gaussians.means)).sum(1, keepdim=True) > 0
        nearest = torch.where(shows_front, probes.front.probes, probes.back.probes)
        weights = torch.where(shows_front, probes.front.weights, probes.back.weights)
        return F.embedding_bag(nearest, packed, per_sample_weights=weights, mode="sum")


def _place(surface: Surface) -> Placement:
    """On vertices of the mesh, more of them near the middle of the scene."""
    if not len(surface.triangles):
        return Placement(torch.zeros(1, 3), torch.eye(3)[2:], torch.zeros(0, dtype=torch.long))
    normals = surface.vertex_normals
    # Vertices that face different sides of a cube never share a probe.
    main_axis = normals.abs().argmax(1)
    side = 2 * main_axis + (normals.gather(1, main_axis[:, None])[:, 0] > 0)
    space, edge = contracted(surface.vertices, 50 * surface.voxel), surface.voxel
    while (probe := (voxel_ids(space, edge) * 6 + side).unique(return_inverse=True)[1]).max() >= MOST_PROBES:
        edge *= 1.15
    chosen = torch.zeros(int(probe.max()) + 1, dtype=torch.long)
    chosen.scatter_reduce_(0, probe, torch.arange(len(probe)), "amax")
    mean_normals = torch.zeros(len(chosen), 3).index_add_(0, probe, normals)
    return Placement(surface.vertices[chosen], F.normalize(mean_normals), probe[surface.triangles[:, 0]])


def _trace(surface: Surface, placement: Placement, up: Float[np.ndarray, "3"]) -> Visibility:
    directions = sphere_directions(DIRECTIONS)
    cell_of = (directions @ sphere_directions(CELLS).T).argmax(1)
    looks_down = directions @ torch.tensor(up).float() < BELOW_THE_HORIZON
    cosines = (placement.normals @ directions.T).clamp(min=0)
    cosines /= cosines.sum(1, keepdim=True)
    origins = placement.points + 0.5 * surface.voxel * placement.normals

    blocked = torch.zeros_like(cosines)
    seen = torch.zeros(len(origins), CELLS, dtype=torch.long)
    for index in reported(range(DIRECTIONS), "Tracing shadows and bounced light"):
        facing = (cosines[:, index] > 0).nonzero()[:, 0]
        distance, triangle = surface.cast(origins[facing], directions[index])
        share = distance.isfinite().float() if looks_down[index] else 1 - past_a_blocker(surface, distance)
        blocked[facing, index] = share
        seen[facing[share > 0], cell_of[index]] = placement.probe_of_triangle[triangle[share > 0].long()]

    in_cell = F.one_hot(cell_of, CELLS).float()
    cell_size = (cosines > 0).float() @ in_cell
    return Visibility(
        cosines=cosines,
        open_cosines=cosines * (1 - blocked),
        seen=seen,
        form_factors=(cosines * blocked) @ in_cell,
        blocked=blocked @ in_cell / cell_size.clamp(min=1),
        log_cell_size=(cell_size + 1e-9).log(),
    )
