"""Applies edits to a copy of the Gaussians."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial.transform import Rotation
from torch import Tensor

from geoid_core.editing.look import Edit, Move
from geoid_core.editing.neighbours import Chosen
from geoid_core.editing.patching import patch_for
from geoid_core.editing.steps import Selection
from geoid_core.maths.colour import SRGB_GAMMA, linear_to_srgb, luminance, srgb_to_linear
from geoid_core.maths.rotations import Similarity
from geoid_core.scene.survey import Survey
from geoid_core.splat.gaussians import Gaussians

SHEEN = 0.02
"""Added to both sides of a ratio of albedos: even black paint reflects this much that is not its colour."""


@dataclass(frozen=True)
class Edited:
    gaussians: Gaussians
    source: Int[Tensor, "splats"]
    """Which of the scene's Gaussians each one is, or is a copy of."""
    is_repainted: Bool[Tensor, "splats"]

    def where(self, keep: Tensor) -> "Edited":
        return Edited(self.gaussians.where(keep), self.source[keep], self.is_repainted[keep])


def apply_edits(survey: Survey, edits: Sequence[Edit], select: Callable[[Selection], Chosen]) -> Edited:
    trained = survey.scene.gaussians
    source = torch.arange(len(trained), device=survey.scene.device)
    is_repainted, is_gone, has_left = torch.zeros(3, len(trained), dtype=torch.bool, device=source.device)
    if not edits:
        return Edited(trained, source, is_repainted)
    gaussians = trained.map(torch.clone)
    for edit in edits:
        chosen = select(edit.selection)
        rows = chosen.nonzero()[:, 0]
        if edit.repaints:
            _repaint(gaussians, trained, rows, edit)
            is_repainted |= chosen
        if edit.move and len(rows):
            _move(gaussians, rows, edit.move, survey.scene.frame)
            has_left |= chosen
        if edit.remove:
            is_gone |= chosen
            has_left |= chosen
        if edit.keep_only:
            is_gone |= ~chosen
    gaussians = _with_captured_colours_scaled(gaussians, trained)

    edited = Edited(gaussians, source, is_repainted)
    if not (has_left.any() and survey.ground):
        return edited.where(~is_gone)
    copied, shifts, replaced = patch_for(trained, has_left, ~(has_left | is_gone), survey.ground)
    edited = edited.where(torch.cat([source[~(is_gone | replaced)], copied]))
    edited.gaussians.means[len(edited.source) - len(copied) :] += shifts
    return edited


def _repaint(gaussians: Gaussians, trained: Gaussians, rows: Int[Tensor, "chosen"], edit: Edit) -> None:
    albedo, roughness, metallicity = gaussians.material
    if edit.colour is not None:
        colour = srgb_to_linear(albedo.new_tensor(edit.colour))
        albedo[rows] = linear_to_srgb(colour * (1 + edit.texture * (_texture(trained, rows) - 1)))
        if gaussians.tilts is not None:  # they hold some of the pattern too
            gaussians.tilts[rows] = edit.texture * trained.tilts[rows]  # type: ignore[index]
    if edit.roughness is not None:
        roughness[rows] = edit.roughness
    if edit.metallicity is not None:
        metallicity[rows] = edit.metallicity


def _texture(gaussians: Gaussians, rows: Int[Tensor, "chosen"]) -> Float[Tensor, "chosen 1"]:
    """Each Gaussian's brightness against the selection's mean."""
    brightness = luminance(srgb_to_linear(gaussians.material.albedo[rows]).T)[:, None] + SHEEN / 4
    areas = gaussians.areas[rows]
    return brightness / (areas @ brightness / areas.sum())


def _with_captured_colours_scaled(edited: Gaussians, trained: Gaussians) -> Gaussians:
    """The captured colour is the old albedo under the old light, so it scales with the albedo."""
    ratio = (srgb_to_linear(edited.material.albedo) + SHEEN) / (srgb_to_linear(trained.material.albedo) + SHEEN)
    gain = ratio ** (1 / SRGB_GAMMA)
    return replace(edited, colours=edited.colours * gain, colour_rest=edited.colour_rest * gain[:, None])


def _move(gaussians: Gaussians, rows: Int[Tensor, "chosen"], move: Move, frame: Similarity) -> None:
    chosen = gaussians.where(rows)
    pivot = middle_of(chosen) if move.about is None else frame.points(torch.tensor(move.about, dtype=torch.float64))
    turn = Rotation.from_rotvec(frame.rotation @ move.turn, degrees=True).as_matrix()
    destination = pivot.cpu().numpy() + frame.matrix[:3, :3] @ move.by
    motion = Similarity.of(np.eye(3), origin=-destination) @ Similarity.of(turn, origin=pivot.cpu().numpy())
    for whole, moved in zip(gaussians.tensors().values(), chosen.moved(motion).tensors().values(), strict=True):
        whole[rows] = moved


def middle_of(gaussians: Gaussians) -> Float[Tensor, "3"]:
    """Of their bounds, which a few strays do not stretch."""
    means = gaussians.means[:: -(-len(gaussians) // 100_000)]
    return means.quantile(means.new_tensor([0.01, 0.99]), dim=0).mean(0)
