"""Which surfaces the maps call alike. The maps are better at that than at the values themselves (Ling et al. 2026)."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.maths.materials import Materials
from geoid_core.refining.evidence import Evidence

HUE, LIGHTNESS, ROUGHNESS, METALLICITY, DISTANCE = 0.045, 0.1, 0.2, 0.4, 0.17
"""How far apart two points may be in each, and be alike."""
LIKE_RANKS, BESIDE_RANKS = (4, 20, 80), (6, 20, 60)
"""Each point is paired with its neighbours of these ranks, so that both sharp and broad shading show."""
TURN_COST = 0.1
"""In the model's units, between normals one unit apart."""
BESIDE = 0.08
"""In the model's units."""
GROUPS = 96


def traits_of(positions: Float[Tensor, "3 points"], maps: Float[Tensor, "5 points"]) -> Float[Tensor, "points 9"]:
    """Points are alike within a distance of about 1."""
    albedo, roughness, metallicity = Materials.unpack(maps)
    lightness = albedo.mean(0, keepdim=True)
    hue = (albedo - lightness) / (lightness + 0.15)
    parts = hue / HUE, lightness / LIGHTNESS, roughness / ROUGHNESS, metallicity / METALLICITY, positions / DISTANCE
    return torch.cat(parts).T


def pairs_among(evidence: Evidence) -> Int[Tensor, "ranks points"]:
    """Each point's partners: some that are like it, and some that only lie beside it, as across a shadow's edge."""

    def neighbours(keys: Tensor, ranks: tuple[int, ...]) -> Tensor:
        found = KDTree(keys.cpu()).query(keys.cpu(), [min(rank, len(keys)) for rank in ranks], eps=0.5)[1]
        return torch.from_numpy(found).T

    like = neighbours(traits_of(evidence.positions, evidence.maps), LIKE_RANKS)
    return torch.cat([like, neighbours(_places(evidence), BESIDE_RANKS)]).to(evidence.maps.device)


def pairs_between(
    these: Bool[Tensor, "points"], those: Bool[Tensor, "points"], evidence: Evidence
) -> Int[Tensor, "2 pairs"]:
    """Each of these, with those that lie nearest beside it."""
    places, these, those = _places(evidence).cpu(), these.nonzero()[:, 0].cpu(), those.nonzero()[:, 0].cpu()
    nearest = KDTree(places[those]).query(places[these], 3, distance_upper_bound=BESIDE)[1]
    rows, columns = (nearest < len(those)).nonzero()
    return torch.stack([these[rows], those[nearest[rows, columns]]]).to(evidence.maps.device)


def _places(evidence: Evidence) -> Float[Tensor, "points 6"]:
    return torch.cat([evidence.positions, TURN_COST * evidence.normals]).T


class Groups:
    """Soft clusters of like points, which pool evidence that is too thin at any one."""

    def __init__(self, traits: Float[Tensor, "points 9"]) -> None:
        # Spread out first, so that a small thing of its own colour gets its own group.
        centres = traits[:1]
        apart = (traits - centres).norm(dim=1)
        for _ in range(GROUPS - 1):
            farthest = traits[apart.topk(min(8, len(traits))).indices[-1:]]
            centres, apart = torch.cat([centres, farthest]), apart.minimum((traits - farthest).norm(dim=1))
        for _ in range(10):
            members = F.one_hot(torch.cdist(traits, centres).argmin(1), GROUPS).to(traits)
            centres = (members.T @ traits + 1e-3 * centres) / (members.sum(0)[:, None] + 1e-3)
        self._centres = centres

    def membership(self, traits: Float[Tensor, "points 9"]) -> Float[Tensor, "points groups"]:
        return torch.softmax(-torch.cdist(traits, self._centres).square() / 2, 1)


def materials_of(maps: Float[Tensor, "5 points"]) -> Int[Tensor, "points"]:
    """Numbers the points so that like ones have the same number, wherever they lie."""
    traits = traits_of(torch.zeros_like(maps[:3]), maps)
    return Groups(traits).membership(traits).argmax(1)


def unevenness_of(values: Float[Tensor, "points"], materials: Int[Tensor, "points"]) -> float:
    """The mean distance of a value from the median of its material."""
    is_member = F.one_hot(materials, GROUPS).bool()
    medians = torch.where(is_member, values[:, None], torch.nan).nanmedian(0).values
    return float((values - medians[materials]).abs().mean())
