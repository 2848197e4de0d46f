"""Applies material edits to a copy of the Gaussians."""

from collections.abc import Sequence
from dataclasses import replace

from geoid_core.editing.look import Edit
from geoid_core.editing.selection import Selector
from geoid_core.maths.colour import linear_to_srgb, luminance, srgb_to_linear
from geoid_core.splat.gaussians import Gaussians

DARKEST = 0.02
"""Added to both sides of a ratio of albedos: even black paint has a sheen that is not its colour."""


def apply_edits(gaussians: Gaussians, edits: Sequence[Edit], select: Selector) -> Gaussians:
    materials, old = gaussians.materials.clone(), srgb_to_linear(gaussians.materials[:, :3])
    for edit in edits:
        chosen = select(edit.selection)
        if edit.colour is not None and chosen.any():
            # Texture is kept as each Gaussian's brightness against the selection's mean.
            brightness = luminance(old[chosen].T)[:, None] + DARKEST / 4
            weight = (gaussians.opacity_logits.sigmoid() * gaussians.log_radii.sum(1).exp())[chosen]
            texture = brightness / (weight @ brightness / weight.sum())
            materials[chosen, :3] = linear_to_srgb(texture * srgb_to_linear(materials.new_tensor(edit.colour)))
        for plane, value in ((3, edit.roughness), (4, edit.metallicity)):
            if value is not None:
                materials[chosen, plane] = value

    # The captured colour is the old albedo under the old light, so it scales with the albedo.
    gain = ((srgb_to_linear(materials[:, :3]) + DARKEST) / (old + DARKEST)) ** (1 / 2.2)
    colours, rest = gaussians.colours * gain, gaussians.colour_rest * gain[:, None]
    return replace(gaussians, materials=materials, colours=colours, colour_rest=rest)
