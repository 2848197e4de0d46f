"""Looks for suns and lamps. Gradients cannot move a shadow's edge far, so places are tried one by one."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.constants import constant
from geoid_core.maths.rotations import shortest_turn_to_z
from geoid_core.optics.emitter import DistantEmitter, Emitter, PointEmitter
from geoid_core.refining.light_model import Guess, LightModel
from geoid_core.refining.misfit import Explanation, Misfit, log_of

WHITE = (1.0, 1.0, 1.0)
LOWEST_SUN = -0.05
SHARES = (0.4, 0.85)
"""Of the sky's light, that a new emitter is tried with."""
RADII = (0.01, 0.04, 0.1, 0.22)
"""In radians, or a lamp's in the model's units."""
SIZE_COST = 0.15
"""Errors in the shapes make a shadow seem softer than it is, never harder."""
HEDGES = (1.0, 0.55, 0.3)
SUN_STEPS = (0.08, 0.04, 0.02, 0.01, 0.005)
LAMP_STEPS = (0.25, 0.12, 0.06, 0.03)
MOST_MOVES = 4
"""With each size of step."""


class Search:
    """It judges diffuse light in grey alone, which is quick, and holds all else as it is."""

    def __init__(self, model: LightModel, misfit: Misfit, guess: Guess, explanation: Explanation) -> None:
        self._model, self._misfit, self._guess = model, misfit, guess
        self._sky = model.from_the_sky(guess).mean(0)
        self._emitted = [
            model.from_emitter(emitter).mul(emitter_strength)
            for emitter, emitter_strength in zip(guess.emitters, guess.log_strengths.exp().mean(1), strict=True)
        ]
        self._light = sum(self._emitted, self._sky + model.evidence.bounce.mean(0))
        self._lowest_lamp = float(model.evidence.positions[2].quantile(0.7))
        self._radiance = explanation.albedo.mean(0) * self._light

    def with_one_more(self, *, near: bool) -> Guess:
        """It takes over a share of the sky's light, or of all of it. Lamps are tried only if `near`."""
        emitters, lights = self._suns()
        if near:
            lamps, their_lights = self._lamps()
            emitters, lights = emitters + lamps, torch.cat([lights, their_lights])
        strengths = (self._sky.mean() + 0.3 * self._light.mean()) / lights.mean(1).clamp(min=0.02)

        def misfits(share: float) -> Tensor:
            rest = self._light - share * self._sky
            return torch.cat([self._misfits(rest + part) for part in (share * strengths[:, None] * lights).split(16)])

        which_share, best = divmod(int(torch.cat([misfits(share) for share in SHARES]).argmin()), len(emitters))
        guess, share = self._guess, SHARES[which_share]
        # The sky has bunched up where the source is, and starts again from even.
        even = (guess.log_sky.exp().mean(1, keepdim=True) * (1 - share)).log().expand_as(guess.log_sky)
        log_strengths = torch.cat([guess.log_strengths, (share * strengths[best]).log().expand(1, 3)])
        return replace(guess, log_sky=even, emitters=(*guess.emitters, emitters[best]), log_strengths=log_strengths)

    def polished(self, index: int) -> Guess:
        """With the best place and size for one emitter."""
        guess, rest = self._guess, self._light - self._emitted[index]

        def misfit_of(emitter: Emitter) -> float:
            """At its best strength, or a blurred shadow would win as a way to hedge."""
            if not emitter.place.is_distant and emitter.place.vector[2] < self._lowest_lamp:
                return math.inf
            light = self._strength_for(index, emitter) * self._model.from_emitter(emitter)
            return float(self._misfits(rest + constant(HEDGES, light)[:, None] * light).min())

        emitter = guess.emitters[index]
        emitter = descend(emitter, misfit_of, SUN_STEPS if emitter.place.is_distant else LAMP_STEPS)
        emitter = min(
            (replace(emitter, radius=radius) for radius in RADII),
            key=lambda each: misfit_of(each) + SIZE_COST * each.radius,
        )
        log_strengths = guess.log_strengths.clone()
        log_strengths[index] += (self._strength_for(index, emitter) / log_strengths[index].exp().mean()).log()
        return replace(guess.with_emitter(index, emitter), log_strengths=log_strengths)

    def _strength_for(self, index: int, moved: Emitter) -> Tensor:
        """A lamp that moves away must grow stronger, or it would never seem right to move it."""
        positions = self._model.evidence.positions
        before, after = (each.incident(positions).irradiance.median() for each in (self._guess.emitters[index], moved))
        return self._guess.log_strengths[index].exp().mean() * before / after

    def _misfits(self, lights: Float[Tensor, "trials points"]) -> Float[Tensor, "trials"]:
        lights = lights[:, None].clamp(min=1e-4)
        albedo, mapped = log_of(self._radiance / lights), self._misfit.mapped.exp().mean(0).log()
        albedo = albedo + (mapped - albedo).mean(-1, keepdim=True)
        return self._misfit.of_albedo(albedo, mapped)

    def _suns(self) -> tuple[list[Emitter], Float[Tensor, "trials points"]]:
        """In the probes' directions, whose shadows are known already."""
        model = self._model
        is_up = model.directions[:, 2] > LOWEST_SUN
        lights = (model.directions @ model.evidence.normals).clamp(min=0) * model.openness.T / torch.pi
        suns: list[Emitter] = [
            DistantEmitter(tuple(each), WHITE, RADII[1]) for each in model.directions[is_up].tolist()
        ]
        return suns, lights[is_up]

    def _lamps(self) -> tuple[list[Emitter], Float[Tensor, "trials points"]]:
        """On a grid over the room, up to well above what was seen of it."""
        model, positions = self._model, self._model.evidence.positions
        (x0, y0, z0), (x1, y1, z1) = positions.quantile(positions.new_tensor([0.02, 0.98]), 1).tolist()
        heights = z0 + max(z1 - z0, 0.6) * np.array([0.9, 1.4])
        places = np.stack(np.meshgrid(np.linspace(x0, x1, 9)[1:-1], np.linspace(y0, y1, 9)[1:-1], heights), -1)
        lamps: list[Emitter] = [PointEmitter(tuple(place), WHITE, RADII[2]) for place in places.reshape(-1, 3).tolist()]

        def light_from(lamp: Emitter) -> Tensor:
            incident = lamp.incident(positions)
            nearest = (incident.direction.T @ model.directions.T).argmax(1, keepdim=True)
            cosines = F.relu((incident.direction * model.evidence.normals).sum(0))
            return incident.irradiance[0] * cosines * model.openness.gather(1, nearest)[:, 0] / torch.pi

        return lamps, torch.stack([light_from(lamp) for lamp in lamps])


def descend(emitter: Emitter, misfit_of: Callable[[Emitter], float], steps: Sequence[float]) -> Emitter:
    """A compass search, in ever smaller steps."""
    least = misfit_of(emitter)
    for step in steps:
        for _ in range(MOST_MOVES):
            tried = ((misfit_of(neighbour), neighbour) for neighbour in _neighbours(emitter, step))
            better = next((trial for trial in tried if trial[0] < least), None)
            if better is None:
                break
            least, emitter = better
    return emitter


def _neighbours(emitter: Emitter, step: float) -> Iterator[Emitter]:
    place = np.array(emitter.place.vector)
    for axis in shortest_turn_to_z(place)[: 2 if emitter.place.is_distant else 3]:
        for moved in (place + step * axis, place - step * axis):
            if isinstance(emitter, DistantEmitter):
                yield replace(emitter, direction=tuple(moved / np.linalg.norm(moved)))
            else:
                yield replace(emitter, position=tuple(moved))
