"""The light that is being estimated: a sky of soft lobes and a few emitters, and what the evidence would show of it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.imaging import Rgb
from geoid_core.maths.panorama import texel_directions
from geoid_core.maths.sphere import sphere_directions
from geoid_core.optics.bsdf import Bsdf, Response
from geoid_core.optics.emitter import Emitter, dot
from geoid_core.optics.ggx import prefilter_kernel
from geoid_core.refining.evidence import Evidence
from geoid_core.refining.likeness import pairs_between
from geoid_core.rendering.probes import Probes, cosine_weights
from geoid_core.rendering.shadows import Shadows

LOBES = 128
SHARPNESS = 45
"""Of a lobe, which then just overlaps its neighbours."""
LOBE_ROUGHNESS = 0.34
"""The roughness whose highlight is as wide as a lobe."""
MISPLACEMENT = 0.012
"""In the model's units."""
SKY_SIZE = 128, 64


@dataclass(frozen=True)
class Guess:
    log_sky: Float[Tensor, "3 lobes"]
    emitters: tuple[Emitter, ...]
    """Of unit strength."""
    log_strengths: Float[Tensor, "emitters 3"]
    log_gains: Float[Tensor, "3 shots"]
    """Each photo's exposure and white balance."""
    shoulder: Float[Tensor, ""]

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def with_emitter(self, index: int, emitter: Emitter) -> "Guess":
        return replace(self, emitters=(*self.emitters[:index], emitter, *self.emitters[index + 1 :]))

    def sky(self) -> Rgb:
        return (lobes_at(texel_directions(SKY_SIZE)) @ self.log_sky.cpu().exp().T).permute(2, 0, 1).contiguous()

    def shining(self) -> tuple[Emitter, ...]:
        strengths = self.log_strengths.exp().tolist()
        return tuple(replace(each, strength=tuple(rgb)) for each, rgb in zip(self.emitters, strengths, strict=True))


def lobes_at(directions: Float[Tensor, "*points 3"]) -> Float[Tensor, "*points lobes"]:
    return torch.softmax(SHARPNESS * directions @ sphere_directions(LOBES).to(directions.device).T, -1)


class Transfer(NamedTuple):
    """All that is fixed for as long as the roughness and the emitters' places are."""

    bsdf: Bsdf
    mirrored_lobes: Float[Tensor, "lobes looks*points"]
    emitter_shares: list[tuple[Tensor, Tensor, Tensor]]
    sureness: Float[Tensor, "points"]
    """Low near the edge of a traced shadow, which may well miss the real one."""
    across_shadows: Int[Tensor, "2 pairs"]
    """Points surely in a shadow, and for each the nearest that faces the same way and is surely lit."""


class LightModel:
    """The renderer's shading, written as matrices over the lobes, since it is evaluated hundreds of times."""

    def __init__(self, evidence: Evidence, probes: Probes, shadows: Shadows) -> None:
        self.evidence = evidence
        self.directions = probes.directions
        self._shadows = shadows
        steps, normals = sphere_directions(6).T.to(evidence.normals)[..., None], evidence.normals[:, None]
        self._nearby = evidence.positions[:, None] + MISPLACEMENT * (steps - normals * dot(steps, normals))
        nearest, weights = probes.blend(evidence.positions.T, evidence.normals.T)
        is_blocked = (probes.visibility.open_cosines == 0) & (probes.normals @ probes.directions.T > 0)
        self.openness = 1 - F.embedding_bag(nearest, is_blocked.float(), per_sample_weights=weights, mode="sum")
        open_cosines = cosine_weights(evidence.normals.T, probes.directions) * self.openness
        self._diffuse_lobes = (open_cosines @ lobes_at(probes.directions)).T.contiguous()

    def transfer(self, emitters: tuple[Emitter, ...], roughness: Float[Tensor, "points"]) -> Transfer:
        evidence = self.evidence
        normals = evidence.normals[:, None].expand_as(evidence.to_eye)
        bsdf = Bsdf(roughness.expand_as(evidence.weights), normals, evidence.to_eye)
        cosines = sphere_directions(LOBES).to(normals.device) @ bsdf.lobe_axis.flatten(1)
        width = (bsdf.lobe.spread.flatten() ** 4 + LOBE_ROUGHNESS**4).sqrt().sqrt().clamp(max=1)
        mirrored = F.normalize(prefilter_kernel(cosines, width), p=1, dim=0) * evidence.mirror_share.flatten()

        shares, sureness, pairs = [], torch.ones_like(roughness), [evidence.shot.new_zeros(2, 0)]
        for emitter in emitters:
            arriving = self.arriving(emitter)
            diffuse, tinted, grazing = bsdf.shares_of(emitter.incident(evidence.positions[:, None]))
            shares.append((diffuse * arriving, tinted * arriving, grazing * arriving))
            least, most = self._unshadowed_nearby(emitter).aminmax(dim=0)
            sureness = sureness / (1 + ((most - least) / 0.25) ** 2)
            faces_it = dot(emitter.incident(evidence.positions).direction, evidence.normals) > 0.3
            pairs.append(pairs_between(faces_it & (most < 0.15), faces_it & (least > 0.85), evidence))
        return Transfer(bsdf, mirrored, shares, sureness, torch.cat(pairs, 1))

    def response(self, guess: Guess, transfer: Transfer) -> Response:
        evidence = self.evidence
        mirrored = (guess.log_sky.exp() @ transfer.mirrored_lobes).view_as(evidence.photos) + evidence.mirror_bounce
        response = transfer.bsdf.under_blurred_light((self.from_the_sky(guess) + evidence.bounce)[:, None], mirrored)
        for log_strength, shares in zip(guess.log_strengths, transfer.emitter_shares, strict=True):
            response = response.plus(log_strength.exp()[:, None, None], *shares)
        return response

    def from_the_sky(self, guess: Guess) -> Float[Tensor, "3 points"]:
        """Irradiance / π."""
        return guess.log_sky.exp() @ self._diffuse_lobes

    def from_emitter(self, emitter: Emitter) -> Float[Tensor, "points"]:
        """Irradiance / π."""
        direction = emitter.incident(self.evidence.positions).direction
        return self.arriving(emitter) * (direction * self.evidence.normals).sum(0).clamp(min=0) / math.pi

    def arriving(self, emitter: Emitter) -> Float[Tensor, "points"]:
        """Edges are blurred by how far they may be misplaced, or every sun would have to be soft to fit."""
        return emitter.incident(self.evidence.positions).irradiance[0] * self._unshadowed_nearby(emitter).mean(0)

    def _unshadowed_nearby(self, emitter: Emitter) -> Float[Tensor, "places points"]:
        positions, normals = self._nearby, self.evidence.normals[:, None].expand_as(self._nearby)
        return self._shadows.unshadowed(emitter, positions, normals, emitter.incident(positions))
