"""Which Gaussians a selection means. It is worked out from positions and materials, never stored as indices."""

from functools import cached_property
from typing import NamedTuple

import numba
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.editing.boxes import inside
from geoid_core.editing.look import Box, Invert, Region, Selection, Vector, Wedge
from geoid_core.maths.materials import Materials
from geoid_core.maths.rotations import Similarity
from geoid_core.splat.gaussians import Gaussians

Chosen = Bool[Tensor, "splats"]

NEIGHBOURS = 16
CLICKED = 8
"""A region grows from this many Gaussians, the nearest to its point."""
OFF_THE_SURFACE = 0.03
"""In the model's units. A point further than this beyond the rim of every Gaussian is in empty space."""
FIRM_OPACITY = 0.2
"""Fainter Gaussians lie about in all sorts of places, and must not be bridges."""


class Neighbours(NamedTuple):
    touching: csr_array
    """Symmetric."""
    around: csr_array
    """Each row averages over a Gaussian's nearest, by their opacity."""


class Selector:
    """Selections go by the trained materials, so one edit never changes what another covers."""

    def __init__(self, gaussians: Gaussians, model_from_dataset: Similarity) -> None:
        self._frame = model_from_dataset
        self._device = gaussians.means.device
        self._means = gaussians.means.cpu()
        self._materials = gaussians.materials.cpu()
        self._radii = gaussians.log_radii.amax(1).exp().cpu()
        self._opacities = gaussians.opacity_logits.sigmoid().cpu()
        self._known: dict[Region | Wedge, Chosen] = {}

    def __call__(self, selection: Selection) -> Chosen:
        chosen = torch.zeros(len(self._means), dtype=torch.bool)
        for step in selection:
            if isinstance(step, Invert):
                chosen = ~chosen & self._within(step.within)
            elif step.mode == "add":
                chosen = chosen | self._taken_by(step)
            else:
                chosen = chosen & ~self._taken_by(step)
        return chosen.to(self._device)

    def problem(self, selection: Selection) -> str | None:
        """Why a selection does not do what it says, as the end of a sentence."""
        for step in selection:
            if isinstance(step, Region) and not self._taken_by(step).any() and not len(self._clicked(step)):
                return "has a point, ({:g}, {:g}, {:g}), that is far from any surface".format(*step.point)
        return None if self(selection).any() else "selects nothing"

    def _taken_by(self, step: Region | Wedge) -> Chosen:
        if step not in self._known:
            taken = self._region(step) if isinstance(step, Region) else self._wedge(step)
            self._known[step] = taken & self._within(step.within)
        return self._known[step]

    def _within(self, box: Box | None) -> Chosen:
        return torch.ones(len(self._means), dtype=torch.bool) if box is None else inside(box, self._means, self._frame)

    def _wedge(self, wedge: Wedge) -> Chosen:
        corners = torch.tensor(np.array(wedge.corners) @ self._frame.rotation.T).float()
        inward = torch.linalg.cross(corners, corners.roll(-1, 0))
        return ((self._means - self._in_model(wedge.eye)) @ inward.T > 0).all(1)

    def _region(self, region: Region) -> Chosen:
        clicked = self._clicked(region)
        if not len(clicked):
            return torch.zeros(len(self._means), dtype=torch.bool)
        graph = self._neighbours
        difference = material_difference(self._materials, torch.tensor(region.material))
        firm = (difference < region.tolerance) & (self._opacities > FIRM_OPACITY) & self._within(region.within)
        chosen = torch.from_numpy(_flood(graph.touching.indptr, graph.touching.indices, firm.numpy(), clicked.numpy()))

        # Single Gaussians stray from the material that they blend to. They go with those around them.
        around = torch.from_numpy(graph.around @ chosen.float().numpy())
        surrounded = around > 0.5
        on_the_border = (around > 0.15) & (difference < 1.5 * region.tolerance)
        return chosen | surrounded | on_the_border

    def _clicked(self, region: Region) -> Int[Tensor, "clicked"]:
        """Empty if the region's point is on no surface."""
        distances = (self._means - self._in_model(region.point)).norm(dim=1)
        if region.within:
            distances[~self._within(region.within)] = torch.inf
        nearest = distances.topk(min(CLICKED, len(distances)), largest=False).indices
        on_a_surface = (distances < 3 * self._radii + OFF_THE_SURFACE).any()
        return nearest if on_a_surface else nearest[:0]

    @cached_property
    def _neighbours(self) -> Neighbours:
        ranks = [min(rank, len(self._means)) for rank in range(1, NEIGHBOURS + 1)]
        apart, nearest = map(torch.from_numpy, KDTree(self._means).query(self._means, ranks, workers=-1))
        touches = apart < 2 * (self._radii[:, None] + self._radii[nearest])
        opacities = self._opacities[nearest]

        def matrix(values: Tensor) -> csr_array:
            starts = np.arange(len(nearest) + 1) * NEIGHBOURS
            return csr_array(
                (values.flatten().numpy(), nearest.flatten().numpy(), starts), (len(nearest),) * 2, copy=True
            )

        touching = matrix(touches)
        return Neighbours((touching + touching.T).tocsr(), matrix(opacities / opacities.sum(1, keepdim=True)))

    def _in_model(self, point: Vector) -> Float[Tensor, "3"]:
        return self._frame.points(torch.tensor(point, dtype=torch.float64)).float()


@numba.njit(cache=True, nogil=True)
def _flood(starts: np.ndarray, neighbours: np.ndarray, passable: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Which nodes of a graph in CSR form can be reached from the seeds through passable ones."""
    reached, waiting = np.zeros(len(passable), np.bool_), [np.int64(seed) for seed in seeds]
    while waiting:
        node = waiting.pop()
        if passable[node] and not reached[node]:
            reached[node] = True
            for other in neighbours[starts[node] : starts[node + 1]]:
                if not reached[other]:
                    waiting.append(np.int64(other))
    return reached


def material_difference(materials: Float[Tensor, "splats 5"], reference: Float[Tensor, "5"]) -> Float[Tensor, "splats"]:
    """Hue counts most, because texture is mostly light and dark, and albedo is what models predict best."""
    ours, theirs = Materials.unpack(materials, dim=1), Materials.unpack(reference[None], dim=1)

    def tint(albedo: Tensor) -> Tensor:
        return albedo / (albedo.mean(1, keepdim=True) + 0.1)

    hue = 0.6 * (tint(ours.albedo) - tint(theirs.albedo))
    lightness = 0.7 * (ours.albedo - theirs.albedo).mean(1, keepdim=True)
    roughness = 0.5 * (ours.roughness - theirs.roughness)
    metallicity = 0.4 * (ours.metallicity - theirs.metallicity)
    return torch.cat([hue, lightness, roughness, metallicity], 1).norm(dim=1)
