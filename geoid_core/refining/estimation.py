"""Estimates the light and the gloss in turns, adding suns and lamps for as long as they explain more."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.colour import linear_to_srgb
from geoid_core.maths.sphere import sphere_directions
from geoid_core.optics.emitter import Emitter
from geoid_core.refining.group_materials import GroupMaterials, group_materials
from geoid_core.refining.light_model import LOBES, Guess, LightModel, Transfer
from geoid_core.refining.likeness import Groups, materials_of, traits_of, unevenness_of
from geoid_core.refining.misfit import (
    BY_THE_MAPS,
    BY_THE_PHOTOS,
    FEW_PAIRS,
    Explanation,
    Misfit,
    explain,
    log_of,
    robust,
)
from geoid_core.refining.sources import Search, descend
from geoid_core.refining.targets import Calibration
from geoid_core.scene.refinement import EstimatedLight

MOST_SUNS, MOST_IN_A_ROOM = 2, 3
WORTH_AN_EMITTER = 0.03
"""The least fall in the misfit."""
STEPS = 40
LAST_STEPS, HIGHLIGHTS = (0.03, 0.012), 3
"""Of the last search for each source, and how much more the changes between photos weigh in it."""
RATES = {"log_sky": 0.2, "log_strengths": 0.1, "log_gains": 0.01, "shoulder": 0.05}
EVEN_SKY, PLAIN_SKY, PLAIN_CURVE, STEADY_EXPOSURE = 0.01, 0.3, 0.05, 0.03
"""Weights against a sky that changes from lobe to lobe, against its changes of hue, and against a shoulder."""
MOST_SHOULDER = 2.0
ROUNDS = 2 * MOST_IN_A_ROOM + 3
AT_ODDS = 1.6, 2.6
"""How much of a point's change between photos is unexplained, with full trust in the light and with none."""
UNEVEN = 0.45, 0.65
"""Likewise, how far the logarithm of the albedo strays within one material. Under a good light it is about 0.2."""
MAP_ERRORS = 0.018, 0.028
"""With full faith in the maps and with none, over how much the photos are at odds anyway."""
LEFTOVER_SHADOWS = 0.08, 0.3
"""Maps that keep the second share of the cast shadows are not believed, however right they are in the sun."""
WRONG_LIGHTNESS = 0.025, 0.06
"""In sRGB. Between these, the maps' light and dark go from as good as the division's to worthless."""


class Estimate(NamedTuple):
    light: EstimatedLight
    materials: GroupMaterials
    calibration: Calibration
    log_gains: Float[Tensor, "3 shots"]


class Estimator:
    def __init__(self, model: LightModel, log_gains: Float[Tensor, "3 shots"], *, is_a_room: bool) -> None:
        """`log_gains` are a first guess."""
        evidence = model.evidence
        self._model, self._is_a_room = model, is_a_room
        self._misfit = Misfit(evidence, BY_THE_PHOTOS)
        self._groups = Groups(traits_of(evidence.positions, evidence.maps))
        self._material = materials_of(evidence.maps)
        self._roughness, self._metallicity = evidence.maps[3:]
        directions = sphere_directions(LOBES).to(evidence.maps.device)
        self._neighbouring_lobes = (directions @ directions.T).topk(6).indices[:, 1:]

        typical = (log_of((evidence.photos * evidence.weights).sum(1)) - self._misfit.mapped).median(1).values
        zero = typical.new_zeros(())
        self.guess = Guess(typical[:, None].repeat(1, LOBES), (), zero.expand(0, 3), log_gains, zero)
        self.materials: GroupMaterials
        self._faith = self._wrongness = 0.0

    def rounds(self) -> Iterator[None]:
        """Does the work, and yields up to ROUNDS times on the way."""
        self.guess = self._fitted(self.guess)
        yield
        for index in range(MOST_IN_A_ROOM if self._is_a_room else MOST_SUNS):
            trial = self._fitted(self._search(self.guess).with_one_more(near=self._is_a_room))
            yield
            trial = self._fitted(self._search(trial).polished(index))
            yield
            if not self._is_better(trial):
                break
            self.guess = trial
        self._judge_the_maps()
        self._update_materials()
        for index in range(len(self.guess.emitters)):
            self.guess = self._search(self.guess).polished(index)
            self.guess = self._aimed_by_highlights(index)
        yield
        self.guess = self._fitted(self.guess, 2 * STEPS)
        self._update_materials()
        yield

    def explanation(self, guess: Guess, transfer: Transfer | None = None) -> Explanation:
        response = self._model.response(guess, transfer or self._model.transfer(guess.emitters, self._roughness))
        return explain(self._model.evidence, response, self._metallicity, guess)

    def estimate(self) -> Estimate:
        """After the rounds."""
        guess, explanation = self.guess, self.explanation(self.guess)
        light = EstimatedLight(guess.sky(), guess.shining(), float(guess.shoulder), self._trust_in(explanation))
        calibration = Calibration(light.shoulder, light.trust, self._faith, self._wrongness)
        return Estimate(light, self.materials, calibration, guess.log_gains - guess.log_gains.mean(1, keepdim=True))

    def _is_better(self, trial: Guess) -> bool:
        """Both are fitted and judged across the trial's shadows, which may be a small share of all the evidence."""
        transfer = self._model.transfer(trial.emitters, self._roughness)
        rival = self._fitted(self.guess, judged_on=transfer)
        old, new = (self._misfit(self.explanation(each), transfer) + self._oddness(each) for each in (rival, trial))
        return bool(new < old - WORTH_AN_EMITTER)

    def _trust_in(self, explanation: Explanation) -> float:
        """A light that moved, or a scene of mirrors, leaves each point's photos at odds. One that was not found, such
        as a window's, leaves its shading in the albedo."""
        unevenness = unevenness_of(log_of(explanation.albedo).mean(0), self._material)
        at_odds = explanation.errors.median()
        return float(min(np.interp(float(at_odds), AT_ODDS, (1, 0)), np.interp(unevenness, UNEVEN, (1, 0))))

    def _leftover_shadows(self, explanation: Explanation) -> float:
        """The share of the cast shadows that the predictor left in the albedo."""
        shadowed, lit = self._model.transfer(self.guess.emitters, self._roughness).across_shadows
        if len(lit) < FEW_PAIRS:
            return 0
        in_the_maps, in_the_light = (
            (values[:, lit] - values[:, shadowed]).mean(0).median()
            for values in (self._misfit.mapped, log_of(explanation.light))
        )
        return float((in_the_maps / in_the_light.clamp(min=0.3)).clamp(0, 1))

    def _judge_the_maps(self) -> None:
        """Sees how near they come to the photos under the light that suits them best, where shading is easy."""
        evidence = self._model.evidence
        explanation = self.explanation(self._fitted(self.guess, judge=Misfit(evidence, BY_THE_MAPS)))
        errors = linear_to_srgb(explanation.albedo) - evidence.maps[:3]
        in_colour, in_hue = (part.norm(dim=0).quantile(0.25) for part in (errors, errors - errors.mean(0)))
        error = float((in_colour * in_hue).sqrt() / (explanation.errors.median() + 1e-6))
        keep_shadows = float(np.interp(self._leftover_shadows(self.explanation(self.guess)), LEFTOVER_SHADOWS, (0, 1)))
        self._faith = float(np.interp(error, MAP_ERRORS, (1, 0))) * (1 - keep_shadows)
        self._wrongness = max(
            float(np.interp(float(errors.mean(0).abs().median()), WRONG_LIGHTNESS, (0, 1))), keep_shadows
        )

    def _aimed_by_highlights(self, index: int) -> Guess:
        """Shadows place a source only as well as their casters are known. Its highlights have a say at the end."""

        def misfit_of(emitter: Emitter) -> float:
            explanation = self.explanation(self.guess.with_emitter(index, emitter))
            return float(self._misfit(explanation) + HIGHLIGHTS * explanation.errors.mean().log())

        return self.guess.with_emitter(index, descend(self.guess.emitters[index], misfit_of, LAST_STEPS))

    def _search(self, guess: Guess) -> Search:
        return Search(self._model, self._misfit, guess, self.explanation(guess))

    def _update_materials(self) -> None:
        evidence = self._model.evidence
        faith = max(self._faith, 1 - self._trust_in(self.explanation(self.guess)))
        self.materials = group_materials(self._model, self._misfit, self.guess, self._groups, faith)
        self._roughness, self._metallicity = self.materials.at(evidence.positions, evidence.maps)[3:]

    @torch.enable_grad()
    def _fitted(
        self, guess: Guess, steps: int = STEPS, judge: Misfit | None = None, judged_on: Transfer | None = None
    ) -> Guess:
        judge, transfer = judge or self._misfit, self._model.transfer(guess.emitters, self._roughness)
        free = {name: tensor.clone().requires_grad_() for name, tensor in guess.tensors().items()}
        guess = replace(guess, **free)  # type: ignore[arg-type]
        optimiser = torch.optim.Adam([{"params": [free[name]], "lr": RATES[name]} for name in free], betas=(0.8, 0.95))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            optimiser.zero_grad()
            misfit = judge(self.explanation(guess, transfer), judged_on or transfer) + self._oddness(guess)
            misfit.backward()
            optimiser.step()
            schedule.step()
            guess.shoulder.detach().clamp_(0, MOST_SHOULDER)
        return replace(guess, **{name: tensor.detach() for name, tensor in free.items()})  # type: ignore[arg-type]

    def _oddness(self, guess: Guess) -> Tensor:
        brightness = guess.log_sky.mean(0)
        hue = guess.log_sky - brightness
        unevenness = robust(brightness[self._neighbouring_lobes] - brightness[:, None], 0.5).mean()
        changes_of_hue = (hue[:, self._neighbouring_lobes] - hue[..., None]).square().mean() + 0.1 * hue.var(1).mean()
        unsteadiness = robust(guess.log_gains - guess.log_gains.median(1, keepdim=True).values, 0.02).mean()
        of_the_camera = PLAIN_CURVE * guess.shoulder + STEADY_EXPOSURE * unsteadiness
        return EVEN_SKY * unevenness + PLAIN_SKY * changes_of_hue + of_the_camera
