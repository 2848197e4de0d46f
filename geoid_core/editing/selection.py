"""Which Gaussians a selection means. It is worked out from positions and materials, never stored as indices."""

from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.editing.boxes import inside
from geoid_core.editing.clouds import in_cloud
from geoid_core.editing.look import Box, Invert, Region, Wedge
from geoid_core.editing.neighbours import Chosen, Neighbours
from geoid_core.editing.records import Vector
from geoid_core.editing.steps import Cloud, InBox, Selection, Subject, Taking
from geoid_core.editing.subject import find_subject
from geoid_core.maths.materials import Materials
from geoid_core.scene.survey import Survey

CLICKED = 8
"""A region grows from this many Gaussians, the nearest to its point."""
OFF_THE_SURFACE = 0.03
"""In the model's units. A point further than this beyond the rim of every Gaussian is in empty space."""


class Selector:
    """Selections go by the trained positions and the maps' materials, so no edit and no refinement changes them."""

    def __init__(self, survey: Survey) -> None:
        scene = survey.scene
        self._survey = survey
        self._frame = scene.frame
        self._device = scene.device
        self._means = scene.gaussians.means.cpu()
        self._materials = scene.unrefined().gaussians.materials.cpu()
        self._radii = scene.gaussians.log_radii.amax(1).exp().cpu()
        self._known: dict[Taking, Chosen] = {}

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

    def _taken_by(self, step: Taking) -> Chosen:
        if step not in self._known:
            self._known[step] = self._work_out(step) & self._within(step.within)
        return self._known[step]

    def _work_out(self, step: Taking) -> Chosen:
        match step:
            case Region():
                return self._region(step)
            case Wedge():
                return self._wedge(step)
            case InBox():
                return self._within(step)
            case Cloud():
                return in_cloud(step, self._means, self._frame)
            case Subject():
                return find_subject(self._survey, self.neighbours)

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
        difference = material_difference(self._materials, torch.tensor(region.material))
        chosen = self.neighbours.reached_from(clicked, (difference < region.tolerance) & self._within(region.within))

        # Single Gaussians stray from the material that they blend to. They go with those around them.
        around = self.neighbours.mean_around(chosen)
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
    def neighbours(self) -> Neighbours:
        return Neighbours(self._survey.scene.gaussians)

    def _in_model(self, point: Vector) -> Float[Tensor, "3"]:
        return self._frame.points(torch.tensor(point, dtype=torch.float64)).float()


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
