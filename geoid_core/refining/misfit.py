"""How badly a light explains the evidence.

Given the light, the photos fix each point's albedo. A good light leaves like surfaces with like albedo, keeps that
near the maps, and explains how each point changes from photo to photo.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.colour import srgb_to_linear, with_shoulder, without_shoulder
from geoid_core.optics.bsdf import Response
from geoid_core.refining.evidence import Evidence
from geoid_core.refining.light_model import Guess, Transfer
from geoid_core.refining.likeness import pairs_among

DARK = 0.01
"""Added before a logarithm. Below it, photos are noise."""
NOISE, OUTLIER = 0.02, 0.05
"""Differences of logarithms: where their cost begins to rise, and where it begins to level off."""
FEW_PAIRS = 100
SCALE = 5.0


class Weights(NamedTuple):
    like_albedo: float
    like_errors: float
    near_the_maps: float
    across_shadows: float


BY_THE_PHOTOS = Weights(like_albedo=4, like_errors=0.3, near_the_maps=0.2, across_shadows=0.6)
BY_THE_MAPS = Weights(like_albedo=0, like_errors=1, near_the_maps=2, across_shadows=0)
"""For the light under which the maps, just as they are, come nearest to the photos."""


class Explanation(NamedTuple):
    albedo: Float[Tensor, "3 points"]
    """Linear."""
    light: Float[Tensor, "3 points"]
    """The radiance for each unit of it."""
    errors: Float[Tensor, "points"]
    """What is left unexplained between its photos."""


def log_of(linear: Tensor) -> Tensor:
    return (linear + DARK).log()


def robust(errors: Tensor, scale: float = 0.05) -> Tensor:
    """Of ratios' logarithms. It grows ever more slowly, since edges and wrong geometry give errors of any size."""
    return (errors / scale).square().log1p()


def explain(evidence: Evidence, response: Response, metallicity: Tensor | float, guess: Guess) -> Explanation:
    shoulder, gains = guess.shoulder, (guess.log_gains - guess.log_gains.mean(1, keepdim=True)).exp()
    gains = gains.index_select(1, evidence.shot.flatten()).view_as(evidence.photos)
    photos = without_shoulder(evidence.photos, shoulder) / gains
    per_albedo, sheen = response.line(metallicity)
    # Highlights are where the model is least exact, and a clipped photo only says "at least".
    weights = (
        evidence.weights * (1.01 - evidence.is_clipped) / (sheen.detach().mean(0) + photos.detach().mean(0) + DARK)
    )
    weights = weights / weights.sum(0)
    light = (per_albedo * weights).sum(1) + 1e-4
    body = ((photos - sheen) * weights).sum(1)
    albedo = body.maximum(0.1 * (photos * weights).sum(1)) / light
    # In the photos' own values, or a flatter curve would always seem to fit better.
    predicted = with_shoulder(sheen.addcmul(albedo[:, None], per_albedo) * gains, shoulder)
    errors = log_of(predicted) - log_of(evidence.photos)
    errors = errors.minimum(errors * (1 - evidence.is_clipped))
    return Explanation(albedo, light, (robust(errors).mean(0) * evidence.weights).sum(0))


class Misfit:
    """Each term is the logarithm of its mean error, so it weighs more the more exact it proves to be."""

    def __init__(self, evidence: Evidence, weights: Weights) -> None:
        self._weights = weights
        self.mapped = log_of(srgb_to_linear(evidence.maps[:3]))
        self._partners = pairs_among(evidence)

    def __call__(self, explanation: Explanation, transfer: Transfer | None = None) -> Tensor:
        """With the `transfer`, it trusts the edges of shadows less and their depth more. Only misfits with the
        same one compare."""
        albedo = log_of(explanation.albedo)
        # Photos cannot tell a bright light from bright paint. The maps settle it.
        misfit = SCALE * (albedo - self.mapped).mean(1).square().sum()
        misfit = misfit + (explanation.errors.mean() + 0.01).log()
        if transfer is None:
            return misfit + self.of_albedo(albedo, self.mapped)
        # Noise in the normals flattens any fit of shading. The depth of a cast shadow is free of that.
        shadowed, lit = transfer.across_shadows
        across = _sizes(albedo[:, shadowed] - albedo[:, lit]).mean(0).sum() / (len(lit) + FEW_PAIRS)
        return misfit + self._weights.across_shadows * across + self.of_albedo(albedo, self.mapped, transfer.sureness)

    def of_albedo(self, albedo: Tensor, mapped: Tensor, sureness: Tensor | None = None) -> Float[Tensor, "*trials"]:
        """From logarithms of shape (*trials, colours, points)."""
        sureness = torch.ones_like(self.mapped[0]) if sureness is None else sureness
        of_pairs = (sureness[self._partners] * sureness).flatten()

        def term(differences: Tensor, weights: Tensor) -> Tensor:
            return (_sizes(differences).mean(-2) @ weights / weights.sum()).log()

        def between_partners(values: Tensor) -> Tensor:
            partners = values.index_select(-1, self._partners.flatten()).unflatten(-1, self._partners.shape)
            return (partners - values[..., None, :]).flatten(-2)

        return (
            self._weights.like_albedo * term(between_partners(albedo), of_pairs)
            + self._weights.like_errors * term(between_partners(albedo - mapped), of_pairs)
            + self._weights.near_the_maps * term(albedo - mapped, sureness)
        )


def _sizes(differences: Tensor) -> Tensor:
    return ((differences.square() + NOISE**2).sqrt() / OUTLIER).log1p()
