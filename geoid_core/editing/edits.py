"""Applies material edits to a copy of the Gaussians."""

from collections.abc import Sequence
from dataclasses import replace

from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.editing.look import Colour, Edit
from geoid_core.editing.selection import Selector
from geoid_core.maths.colour import linear_to_srgb, luminance, srgb_to_linear
from geoid_core.splat.gaussians import Gaussians

SHEEN = 0.02
"""Added to both sides of a ratio of albedos: even black paint reflects this much that is not its colour."""
SRGB_GAMMA = 2.2


def apply_edits(gaussians: Gaussians, edits: Sequence[Edit], select: Selector) -> Gaussians:
    edited = replace(gaussians, materials=gaussians.materials.clone())
    albedo, roughness, metallicity = edited.material
    for edit in edits:
        chosen = select(edit.selection).nonzero()[:, 0]
        if edit.colour is not None:
            albedo[chosen] = _recoloured(gaussians, chosen, edit.colour)
        if edit.roughness is not None:
            roughness[chosen] = edit.roughness
        if edit.metallicity is not None:
            metallicity[chosen] = edit.metallicity

    # The captured colour is the old albedo under the old light, so it scales with the albedo.
    ratio = (srgb_to_linear(albedo) + SHEEN) / (srgb_to_linear(gaussians.material.albedo) + SHEEN)
    gain = ratio ** (1 / SRGB_GAMMA)
    return replace(edited, colours=gaussians.colours * gain, colour_rest=gaussians.colour_rest * gain[:, None])


def _recoloured(gaussians: Gaussians, chosen: Int[Tensor, "chosen"], colour: Colour) -> Float[Tensor, "chosen 3"]:
    """Texture is kept as each Gaussian's brightness against the selection's mean."""
    brightness = luminance(srgb_to_linear(gaussians.material.albedo[chosen]).T)[:, None] + SHEEN / 4
    area = gaussians.opacity_logits[chosen].sigmoid() * gaussians.log_radii[chosen].sum(1).exp()
    texture = brightness / (area @ brightness / area.sum())
    return linear_to_srgb(texture * srgb_to_linear(brightness.new_tensor(colour)))
