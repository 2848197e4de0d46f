"""The last phase of training. It leaves the Gaussians' shapes and captured colours as they are."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch
import torch.nn.functional as F

from geoid_core.editing.editor import Editor
from geoid_core.editing.look import Look
from geoid_core.fitting.training_set import TrainingViews
from geoid_core.maths.colour import SRGB_GAMMA, srgb_to_linear, without_shoulder
from geoid_core.refining.estimation import ROUNDS, Estimate, Estimator
from geoid_core.refining.evidence import FEWEST_POINTS, Shot, gather_evidence, pick_points
from geoid_core.refining.least_squares import LeastSquares
from geoid_core.refining.light_model import LightModel
from geoid_core.refining.targets import targets_for
from geoid_core.rendering.probes import LitProbes
from geoid_core.rendering.renderer import Renderer
from geoid_core.rendering.shadows import Shadows
from geoid_core.runtime.progress import track
from geoid_core.scene.extent import spread_cameras
from geoid_core.scene.refinement import Refinement
from geoid_core.scene.scene import Scene
from geoid_core.scene.sightings import covering_cameras
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import draw

T = TypeVar("T")

EVIDENCE_VIEWS = 48
SEARCH_SHADOW_SIDE = 512
SHARPENING_STEPS = 8


class Stopped(Exception):
    pass


@torch.no_grad()
def refine(scene: Scene, views: TrainingViews, should_stop: Callable[[], bool] = lambda: False) -> Scene | None:
    """A refined copy. None if too little of the surface is in two photos. Raises `Stopped` if asked to."""
    views.make_room()
    return Refiner(scene.unrefined().copy_to(scene.device), views, should_stop).run()


class Refiner:
    def __init__(self, scene: Scene, views: TrainingViews, should_stop: Callable[[], bool]) -> None:
        self._scene, self._views, self._should_stop = scene, views, should_stop
        self._editor = Editor(scene)
        self._surfaces = self._editor.surfaces(Look())
        self._transport = Renderer(self._editor, Path()).transport
        self._stride = -(-len(scene.cameras) // EVIDENCE_VIEWS)
        self._compared = list(range(0, len(scene.cameras), self._stride))
        """The photos from which the light is estimated."""
        self._log_gains = SRGB_GAMMA * (scene.exposures - scene.exposures.mean(0))

    def run(self) -> Scene | None:
        estimate = self._estimate() if len(self._surfaces.gaussians) else None
        if estimate is None:
            return None
        refined, trained, rows = self._materials(estimate), self._scene.gaussians, self._surfaces.source
        materials, tilts = trained.materials.clone(), torch.zeros_like(trained.means)
        materials[rows], tilts[rows] = refined.materials, refined.tilts  # type: ignore[assignment]
        gaussians = replace(trained, materials=materials, tilts=tilts)
        return replace(self._scene, gaussians=gaussians, refinement=Refinement(estimate.light, trained.materials))

    def light_model(self) -> LightModel | None:
        gaussians, cameras = self._surfaces.gaussians, self._scene.cameras
        generator, probes = torch.Generator().manual_seed(0), self._transport.probes(Look())
        points = pick_points(
            [draw(gaussians, each) for each in spread_cameras(cameras, 200, EVIDENCE_VIEWS)], generator
        )
        lit = self._as_captured()
        shots = (self._shot(photo, gaussians, lit) for photo in self._tracked(self._compared, "Comparing the photos"))
        evidence = gather_evidence(points, shots, generator) if len(points) else None
        if evidence is None or len(evidence) < FEWEST_POINTS:
            return None
        return LightModel(evidence, probes, Shadows(probes.shadows.casters, SEARCH_SHADOW_SIDE))

    def _estimate(self) -> Estimate | None:
        if (model := self.light_model()) is None:
            return None
        estimator = Estimator(
            model, self._log_gains[self._compared].T.contiguous(), is_a_room=self._editor.survey.roles.is_a_room
        )
        for _ in self._tracked(estimator.rounds(), "Estimating the light", ROUNDS):
            pass
        estimate = estimator.estimate()
        # Training's gains also took up some of the highlights. Each photo's is corrected as the last compared one's.
        corrections = estimate.log_gains.T - self._log_gains[self._compared]
        self._log_gains += corrections.repeat_interleave(self._stride, 0)[: len(self._log_gains)]
        return estimate

    def _materials(self, estimate: Estimate) -> Gaussians:
        mapped, light = self._surfaces.gaussians, estimate.light.prepared(self._scene.device)
        grouped = replace(mapped, materials=estimate.materials.at(mapped.means.T, mapped.materials.T).T.contiguous())
        probes = self._transport.probes(Look())
        lit = replace(self._as_captured(estimate.light.shoulder), sky_share=probes.sky_light(light)[1])

        photos = set(map(self._scene.cameras.index, covering_cameras(mapped, self._scene.cameras)))
        views = [view for view in range(len(self._views)) if self._views.photo_of(view) in photos]
        changes = LeastSquares(mapped, planes=6)
        for view in self._tracked(views, "Refining the materials"):
            shot, gain = self._shot(view, grouped, lit), self._log_gains[self._views.photo_of(view)].exp()
            gbuffer, targets = shot.gbuffer, targets_for(shot, gain, light, probes.shadows, estimate.calibration)
            wanted = torch.cat([targets.albedo - gbuffer.materials.albedo, targets.tilts]) * gbuffer.coverage
            changes.add(gbuffer.camera, wanted.nan_to_num(0, 0, 0), targets.weight)
        for _ in self._tracked(range(SHARPENING_STEPS), "Sharpening them"):
            changes.step()
        albedo_changes, tilts = changes.values.chunk(2, 1)
        return replace(grouped, materials=(grouped.materials + F.pad(albedo_changes, (0, 2))).clamp(0, 1), tilts=tilts)

    def _as_captured(self, shoulder: float = 0) -> LitProbes:
        """Bounced light needs no estimate: the photos show how bright every surface was."""
        probes = self._transport.probes(Look())
        radiance = srgb_to_linear(self._surfaces.gaussians.colours[probes.splat_of_probe].clamp(0, 1))
        return probes.radiating(without_shoulder(radiance, shoulder), torch.ones_like(radiance))

    def _shot(self, view: int, gaussians: Gaussians, probes: LitProbes) -> Shot:
        return Shot.of(self._views.on(self._scene.device, view), gaussians, probes)

    def _tracked(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        for item in track(items, description, total):
            if self._should_stop():
                raise Stopped
            yield item
