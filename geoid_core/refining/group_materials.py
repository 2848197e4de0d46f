"""One material for each group of like surfaces. Highlights that move between photos tell its gloss."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear
from geoid_core.refining.light_model import Guess, LightModel
from geoid_core.refining.likeness import Groups, traits_of
from geoid_core.refining.misfit import DARK, Misfit, explain, log_of, robust

ROUGHNESSES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.62, 0.75, 0.9)
PRIOR_SPREAD = 0.2
"""Of the true roughness about the maps'."""
EVIDENCE = 1.3
"""How many independent observations a group's points are worth, over the root of their number."""
ALBEDO_WEIGHT = 0.1
"""Of an albedo that is far from the maps', which tells against a wrong choice of metal."""
METAL_DOUBT = 0.01
"""The least chance that the maps are wrong about metal."""
DETAIL = 0.6
"""The share that is kept of the maps' variation in gloss within a group, with no faith in them."""
FEW_POINTS = 10


@dataclass(frozen=True)
class GroupMaterials:
    groups: Groups
    mapped_gloss: Float[Tensor, "groups 2"]
    """The mean roughness and metallicity of each group, in the maps."""
    gloss: Float[Tensor, "groups 2"]
    albedo_change: Float[Tensor, "groups 3"]
    """Of its logarithm."""
    detail: float

    def at(self, positions: Float[Tensor, "3 points"], maps: Float[Tensor, "5 points"]) -> Float[Tensor, "5 points"]:
        membership = self.groups.membership(traits_of(positions, maps))
        gloss = (membership @ self.gloss).T + self.detail * (maps[3:] - (membership @ self.mapped_gloss).T)
        albedo = (log_of(srgb_to_linear(maps[:3])) + (membership @ self.albedo_change).T).exp() - DARK
        return torch.cat([linear_to_srgb(albedo), gloss.clamp(0, 1)])


def group_materials(model: LightModel, misfit: Misfit, guess: Guess, groups: Groups, faith: float) -> GroupMaterials:
    """Every roughness is tried, as metal and not. `faith` is in the maps, from 0 to 1."""
    evidence = model.evidence
    membership = groups.membership(traits_of(evidence.positions, evidence.maps))
    sizes = membership.sum(0) + 1e-6
    mapped = membership.T @ evidence.maps[3:].T / sizes[:, None]
    detail = DETAIL + (1 - DETAIL) * faith
    within = detail * (evidence.maps[3] - membership @ mapped[:, 0])

    errors = []
    for roughness in ROUGHNESSES:
        response = model.response(guess, model.transfer(guess.emitters, (roughness + within).clamp(0.03, 1)))
        for metallicity in (0, 1):
            explanation = explain(evidence, response, metallicity, guess)
            off_the_maps = robust(log_of(explanation.albedo) - misfit.mapped, 0.3).mean(0)
            errors.append(explanation.errors + ALBEDO_WEIGHT * off_the_maps)
    mean_errors = (torch.stack(errors) @ membership / sizes).T.view(-1, len(ROUGHNESSES), 2)
    likelihood = -EVIDENCE * sizes.sqrt()[:, None, None] * (mean_errors + 0.02).log()

    roughnesses = mapped.new_tensor(ROUGHNESSES)
    prior = -(((roughnesses - mapped[:, :1]) / PRIOR_SPREAD) ** 2)[..., None] / 2
    metal_prior = mapped[:, 1].clamp(METAL_DOUBT, 1 - METAL_DOUBT)
    prior = prior + torch.stack([1 - metal_prior, metal_prior], 1).log()[:, None]
    posterior = (likelihood + prior).flatten(1).softmax(1).view_as(prior)
    found = torch.stack([posterior.sum(2) @ roughnesses, posterior.sum(1)[:, 1]], 1)
    found = found.lerp(mapped, faith)

    # Over a whole group the errors of the shading cancel, so its typical albedo is the photos' to set.
    roughness, metallicity = (membership @ found).T
    response = model.response(guess, model.transfer(guess.emitters, (roughness + within).clamp(0.03, 1)))
    changes = (log_of(explain(evidence, response, metallicity, guess).albedo) - misfit.mapped).T
    certainty = (1 - faith) * (1 - found[:, 1]) * sizes / (sizes + FEW_POINTS)
    return GroupMaterials(groups, mapped, found, certainty[:, None] * _medians(changes, membership), detail)


def _medians(
    values: Float[Tensor, "points 3"], membership: Float[Tensor, "points groups"]
) -> Float[Tensor, "groups 3"]:
    ordered, order = values.sort(0)
    totals = membership[order].cumsum(0)
    return ordered.gather(0, (totals < totals[-1] / 2).sum(0).T)
