"""Which Gaussians a selection means. It is worked out from positions and materials, never stored as indices."""

from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.editing.look import Invert, Region, Selection, Wedge
from geoid_core.rotations import Similarity
from geoid_core.splat.gaussians import Gaussians

Chosen = Bool[Tensor, "splats"]
NEIGHBOURS = 16


class Selector:
    """Selections go by the trained materials, so one edit never changes what another covers."""

    def __init__(self, gaussians: Gaussians, model_from_dataset: Similarity) -> None:
        self.frame, self.device = model_from_dataset, gaussians.means.device
        self.means, self.materials = gaussians.means.cpu(), gaussians.materials.cpu()
        self.radii, self.opacities = gaussians.log_radii.amax(1).exp().cpu(), gaussians.opacity_logits.sigmoid().cpu()
        self._known: dict[Region | Wedge, Chosen] = {}

    def __call__(self, selection: Selection) -> Chosen:
        chosen = torch.zeros(len(self.means), dtype=torch.bool)
        for step in selection:
            if isinstance(step, Invert):
                chosen = ~chosen
            else:
                chosen = chosen | self._step(step) if step.mode == "add" else chosen & ~self._step(step)
        return chosen.to(self.device)

    def _step(self, step: Region | Wedge) -> Chosen:
        if step not in self._known:
            self._known[step] = self._region(step) if isinstance(step, Region) else self._wedge(step)
        return self._known[step]

    def _wedge(self, wedge: Wedge) -> Chosen:
        corners = torch.tensor(np.array(wedge.corners) @ self.frame.rotation.T).float()
        inward = torch.linalg.cross(corners, corners.roll(-1, 0))
        return ((self.means - self._in_model(wedge.eye)) @ inward.T > 0).all(1)

    def _region(self, region: Region) -> Chosen:
        if not len(self.means):
            return torch.zeros(0, dtype=torch.bool)
        nearest, touching = self._neighbours
        difference = material_difference(self.materials, torch.tensor(region.material))
        alike = difference < region.tolerance
        # Faint Gaussians lie about in all sorts of places, and must not be bridges.
        firm = alike & (self.opacities > 0.2)
        source, slot = (touching & firm[:, None] & firm[nearest]).nonzero().T.numpy()
        graph = coo_array((np.ones(len(source), bool), (source, nearest.numpy()[source, slot])), (len(alike),) * 2)
        piece = torch.from_numpy(connected_components(graph, directed=False)[1]).long()

        clicked = (
            (self.means - self._in_model(region.point)).norm(dim=1).topk(min(8, len(alike)), largest=False).indices
        )
        chosen = torch.isin(piece, piece[clicked[firm[clicked]]])
        # Single Gaussians stray from the material that they blend to. They go with those around them.
        around = (chosen[nearest] * self.opacities[nearest]).sum(1) / self.opacities[nearest].sum(1)
        return chosen | (around > 0.5) | (around > 0.15) & (difference < 1.5 * region.tolerance)

    @cached_property
    def _neighbours(self) -> tuple[Tensor, Tensor]:
        ranks = [min(rank, len(self.means)) for rank in range(1, NEIGHBOURS + 1)]
        apart, nearest = map(torch.from_numpy, KDTree(self.means).query(self.means, ranks, workers=-1))
        return nearest, apart < 2 * (self.radii[:, None] + self.radii[nearest])

    def _in_model(self, point: tuple[float, ...]) -> Float[Tensor, "3"]:
        return self.frame.points(torch.tensor(point, dtype=torch.float64))


def material_difference(materials: Float[Tensor, "splats 5"], reference: Float[Tensor, "5"]) -> Float[Tensor, "splats"]:
    """Hue counts most, because texture is mostly light and dark, and albedo is what models predict best."""
    tints = [albedo / (albedo.mean(-1, keepdim=True) + 0.1) for albedo in (materials[:, :3], reference[:3])]
    change = materials - reference
    parts = [
        0.6 * (tints[0] - tints[1]).norm(dim=1),
        0.7 * change[:, :3].mean(1),
        0.5 * change[:, 3],
        0.4 * change[:, 4],
    ]
    return torch.stack(parts).norm(dim=0)
