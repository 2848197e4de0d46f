"""Soft shadows and bounced light, traced once so that a new light costs only sums.

Probes on the scene's surface record, for a fixed set of directions, whether they see the sky or which other probe.
Each Gaussian reads from the probes nearest to it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.maths.colour import srgb_to_linear
from geoid_core.maths.constants import constant
from geoid_core.maths.rotations import z_axis
from geoid_core.maths.sphere import sphere_directions
from geoid_core.maths.voxels import contracted, voxel_ids
from geoid_core.optics.emitter import Emitter, dot
from geoid_core.optics.light import Light
from geoid_core.rendering.shadows import Shadows
from geoid_core.runtime.progress import reported
from geoid_core.scene.surface import Surface
from geoid_core.splat.gaussians import Gaussians

DIRECTIONS, CELLS = 320, 40
"""Cells group the directions for bounced light, which is smooth."""
MOST_PROBES = 24_000
NEAREST = 4
"""How many probes a Gaussian blends."""
REACH = 40
"""In voxels. A Gaussian further than this from every probe begins to be lit as if it stood alone."""
BOUNCES = 3
UNSEEN_ALBEDO = 0.3
"""The underside of a table is not as bright as its top. It is taken to send back this much of the probe's own light."""
SKY_BLUR = 0.25
"""The roughness whose lobe is as wide as the gaps between the directions."""


class Placement(NamedTuple):
    points: Float[Tensor, "probes 3"]
    normals: Float[Tensor, "probes 3"]
    probe_of_triangle: Int[Tensor, "triangles"]


class Visibility(NamedTuple):
    """What each probe sees. The sky shines through what casts no shadow, but that still bounces light."""

    open_cosines: Float[Tensor, "probes directions"]
    """Each direction's share of the irradiance, or 0 where it is blocked."""
    seen: Int[Tensor, "probes cells"]
    """The probe that a cell looks at."""
    form_factors: Float[Tensor, "probes cells"]
    blocked: Float[Tensor, "probes cells"]
    """The share of a cell's directions above the horizon that meet a caster."""
    met: Float[Tensor, "probes cells"]
    """The share that meet any surface."""
    log_cell_size: Float[Tensor, "probes cells"]
    """The logarithm of the number of those directions."""


class Blend(NamedTuple):
    """The probes that one side of each Gaussian reads."""

    probes: Int[Tensor, "splats nearest"]
    weights: Float[Tensor, "splats nearest"]


class Probes:
    def __init__(self, surface: Surface, gaussians: Gaussians, casts_shadow: Bool[Tensor, "splats"]) -> None:
        device, placement = gaussians.means.device, _place(surface)
        means, axes = gaussians.means.detach().cpu(), z_axis(gaussians.quats.detach()).cpu()
        self.surface = surface
        self.shadows = Shadows(gaussians.where(casts_shadow))
        self.points = placement.points.to(device)
        self.normals = placement.normals.to(device)
        self.directions = sphere_directions(DIRECTIONS).to(device)
        self.cells = sphere_directions(CELLS).to(device)
        self.splat_of_probe = torch.from_numpy(KDTree(means).query(placement.points, workers=-1)[1]).to(device)
        self.casts_shadow = casts_shadow[self.splat_of_probe]
        self.visibility = Visibility(*(part.to(device) for part in _trace(surface, placement, self.casts_shadow.cpu())))

        # Probes must face the same way as well as be near, or the two sides of a board would share their light.
        self._turn_cost = 2 * surface.voxel
        self._tree = KDTree(torch.cat([placement.points, self._turn_cost * placement.normals], 1))
        self.front, self.back = self.blend(means, axes), self.blend(means, -axes)

    def blend(self, points: Float[Tensor, "points 3"], normals: Float[Tensor, "points 3"]) -> Blend:
        """The weights fade out beyond the mesh, where nothing is known to be in the way."""
        ranks = [min(rank, len(self.points)) for rank in range(1, NEAREST + 1)]
        keys = torch.cat([points, self._turn_cost * normals], 1).cpu()
        apart, nearest = map(torch.from_numpy, self._tree.query(keys, ranks, eps=0.5, workers=-1))
        voxels = apart.float() / self.surface.voxel
        weights = F.normalize(1 / (voxels + 1) ** 2, p=1) * (2 - voxels[:, :1] / REACH).clamp(0, 1)
        return Blend(nearest.to(self.points.device), weights.to(self.points.device))

    def lit_by(self, light: Light, gaussians: Gaussians) -> "LitProbes":
        """`gaussians` are those that the probes were made for, with any materials."""
        direct, sky_share = self.sky_light(light)
        direct = sum(map(self._emitted, light.suns), direct)
        if not light.is_captured:
            direct = direct * self.casts_shadow[:, None]  # a wall that lets the sky in must not also reflect it
        direct = sum(map(self._emitted, light.lamps), direct)

        albedo = srgb_to_linear(gaussians.material.albedo[self.splat_of_probe])
        radiance = albedo * direct
        for _ in range(BOUNCES - 1):
            radiance = albedo * (direct + self._gathered(radiance))
        return self.radiating(radiance, sky_share)

    def sky_light(self, light: Light) -> tuple[Float[Tensor, "probes 3"], Float[Tensor, "probes 3"]]:
        """Irradiance / π from the sky, and its share of what there would be in the open."""
        if light.sky_is_dark:
            return torch.zeros_like(self.points), torch.ones_like(self.points)
        sky = light.blurred(self.directions.T, SKY_BLUR).T
        direct = self.visibility.open_cosines @ sky
        return direct, (direct + 1e-20) / (self._cosines @ sky + 1e-20)

    def radiating(self, radiance: Float[Tensor, "probes 3"], sky_share: Float[Tensor, "probes 3"]) -> "LitProbes":
        """With the surface at each probe this bright."""
        cell_radiance = F.embedding(self.visibility.seen, radiance) * self.visibility.met[..., None]
        return LitProbes(self, sky_share, self._gathered(radiance), cell_radiance)

    @cached_property
    def _cosines(self) -> Float[Tensor, "probes directions"]:
        return cosine_weights(self.normals, self.directions)

    def _gathered(self, radiance: Float[Tensor, "probes 3"]) -> Float[Tensor, "probes 3"]:
        seen, form_factors = self.visibility.seen, self.visibility.form_factors
        return F.embedding_bag(seen, radiance, per_sample_weights=form_factors, mode="sum")

    def _emitted(self, emitter: Emitter) -> Float[Tensor, "probes 3"]:
        """Irradiance / π."""
        points, normals = self.points.T.contiguous(), self.normals.T.contiguous()
        incident = emitter.incident(points)
        share = dot(normals, incident.direction).clamp(min=0) * self.shadows.unshadowed(
            emitter, points, normals, incident
        )
        return (incident.irradiance * share).T / math.pi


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


IN_THE_OPEN = (1, 1, 1, 0, 0, 0, 1, 0, 0, 0)


@dataclass(frozen=True)
class LitProbes:
    """The probes under one light."""

    probes: Probes
    sky_share: Float[Tensor, "probes 3"]
    bounce: Float[Tensor, "probes 3"]
    cell_radiance: Float[Tensor, "probes cells 3"]
    """Of the surface that each cell sees, times how much of the cell it fills."""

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
        in_the_open = constant(IN_THE_OPEN, packed)
        return in_the_open + F.embedding_bag(nearest, packed - in_the_open, per_sample_weights=weights, mode="sum")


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


def cosine_weights(normals: Float[Tensor, "points 3"], directions: Tensor) -> Float[Tensor, "points directions"]:
    """Each direction's share of the irradiance from an even sky."""
    return F.normalize((normals @ directions.T).clamp_(min=0), p=1)


def _trace(surface: Surface, placement: Placement, casts_shadow: Bool[Tensor, "probes"]) -> Visibility:
    directions = sphere_directions(DIRECTIONS)
    cell_of = (directions @ sphere_directions(CELLS).T).argmax(1)
    cosines = cosine_weights(placement.normals, directions).T.contiguous()
    origins = placement.points + 0.5 * surface.voxel * placement.normals

    met, blocked = torch.zeros(2, *cosines.shape)
    seen = torch.zeros(CELLS, len(origins), dtype=torch.long)
    for index in reported(range(DIRECTIONS), "Tracing shadows and bounced light"):
        facing = (cosines[index] > 0).nonzero()[:, 0]
        triangle = surface.cast(origins[facing], directions[index]).triangle
        hitting, other = facing[triangle >= 0], placement.probe_of_triangle[triangle[triangle >= 0].long()]
        is_from_behind = placement.normals[other] @ directions[index] > 0.2
        met[index, hitting] = torch.where(is_from_behind, UNSEEN_ALBEDO, 1)
        blocked[index, hitting] = casts_shadow[other].float()
        seen[cell_of[index], hitting] = torch.where(is_from_behind, hitting, other)

    in_cell = F.one_hot(cell_of, CELLS).float()
    cell_size = (cosines > 0).float().T @ in_cell
    return Visibility(
        open_cosines=(cosines * (1 - blocked)).T.contiguous(),
        seen=seen.T.contiguous(),
        form_factors=(cosines * met).T @ in_cell,
        blocked=blocked.T @ in_cell / cell_size.clamp(min=1),
        met=met.T @ in_cell / cell_size.clamp(min=1),
        log_cell_size=(cell_size + 1e-9).log(),
    )
