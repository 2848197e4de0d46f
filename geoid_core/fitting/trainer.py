"""Fits a scene to its views. `ns-train geoid-splat` and the Python API both train through this."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from geoid_core.fitting.densify import Densifier, limit_shapes
from geoid_core.fitting.losses import Losses
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.seeding import seed_scene
from geoid_core.fitting.training_set import TrainingSet, TrainingViews
from geoid_core.maths.camera import Camera
from geoid_core.runtime.heap import keep_freed_memory
from geoid_core.scene.checkpoint import Checkpoint
from geoid_core.scene.scene import Scene, over_backdrop
from geoid_core.splat.gbuffer import draw

LEARNING_RATES = {
    "means": 1.2e-3,
    "quats": 1e-2,
    "log_radii": 2e-2,
    "opacity_logits": 5e-2,
    "colours": 1e-2,
    "colour_rest": 1e-3,
    "materials": 1.2e-2,
    "backdrop": 2e-2,
    "exposures": 6e-3,
}
EPSILON = dict.fromkeys(LEARNING_RATES, 1e-15) | {"backdrop": 5e-7}
"""Adam's. Texels of the backdrop that barely show through would otherwise take full steps on noise."""
FINAL_RATE = dict.fromkeys(LEARNING_RATES, 0.1) | {"means": 0.015, "quats": 0.05}
"""A share of the first."""
READ_AHEAD = 8
"""In steps."""


class Trainer:
    """Owns what the optimisers change. `scene` shows it live; take `scene.copy_to` for a snapshot.

    `step` takes a whole step. A host with its own loop calls `begin_step`, optimises, and calls `end_step`.
    """

    def __init__(self, scene: Scene, views: TrainingViews, plan: Plan, steps_done: int = 0) -> None:
        keep_freed_memory()
        self.scene = replace(
            scene,
            gaussians=scene.gaussians.map(nn.Parameter),
            backdrop=nn.Parameter(scene.backdrop),
            exposures=nn.Parameter(scene.exposures),
            photo_side=views.source.photo_side,
        )
        self.views = views
        self.plan = plan
        self.steps_done = steps_done
        self.optimisers: Mapping[str, torch.optim.Optimizer] = {
            name: adam([parameter], LEARNING_RATES[name], EPSILON[name]) for name, parameter in self.parameters.items()
        }
        self._losses = Losses()
        self._densifier = Densifier(len(views), plan.most_gaussians)
        self._drawn: tuple[Any, Camera, int]

    @staticmethod
    def start(source: TrainingSet, plan: Plan, device: torch.device) -> "Trainer":
        views = TrainingViews(source)
        return Trainer(seed_scene(views, plan).copy_to(device), views, plan)

    @staticmethod
    def resume(checkpoint: Checkpoint, source: TrainingSet, plan: Plan, device: torch.device) -> "Trainer":
        scene = checkpoint.scene.unrefined().copy_to(device)
        trainer = Trainer(scene, TrainingViews(source), plan, checkpoint.steps_done)
        for name, state in checkpoint.optimisers.items():
            trainer.optimisers[name].load_state_dict(state)
        return trainer

    @property
    def parameters(self) -> dict[str, Tensor]:
        return self.scene.gaussians.tensors() | {"backdrop": self.scene.backdrop, "exposures": self.scene.exposures}

    @property
    def progress(self) -> float:
        """From 0 to 1 over the whole schedule."""
        return self.steps_done / self.plan.steps

    def checkpoint(self) -> Checkpoint:
        states = {name: optimiser.state_dict() for name, optimiser in self.optimisers.items()}
        return Checkpoint(self.scene, self.steps_done, states, asdict(self.plan), self.views.source.dataset.index)

    def step(self) -> Tensor:
        """Returns the loss."""
        for optimiser in self.optimisers.values():
            optimiser.zero_grad()
        loss = torch.stack(list(self.begin_step().values())).sum()
        loss.backward()
        for optimiser in self.optimisers.values():
            optimiser.step()
        self.end_step()
        return loss.detach()

    def begin_step(self) -> dict[str, Tensor]:
        """Sets the learning rates, draws the step's view and returns its losses."""
        for name, optimiser in self.optimisers.items():
            for group in optimiser.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * FINAL_RATE[name] ** self.progress
        index, *coming = (view_for_step(self.steps_done + ahead, len(self.views)) for ahead in range(READ_AHEAD))
        scene = self.scene
        view = self.views.on(scene.device, index)
        self.views.read_ahead(coming)
        photo = self.views.photo_of(index)

        gbuffer = draw(scene.gaussians, view.camera)
        self._drawn = gbuffer.absgrad, view.camera, photo
        picture = gbuffer.colour
        if not view.is_cut_out:
            picture = over_backdrop(gbuffer, scene.backdrop_seen_by(view.camera), view.camera)
        return self._losses(scene, gbuffer, picture * scene.gain_of(photo), view, self.progress)

    @torch.no_grad()
    def end_step(self) -> None:
        """Keeps the values in their ranges, and adds and removes Gaussians."""
        gaussians = self.scene.gaussians
        gaussians.materials.clamp_(0, 1)
        self.scene.backdrop.clamp_(0, 1)
        limit_shapes(gaussians)
        absgrad, camera, photo = self._drawn
        del self._drawn  # it holds the step's graph
        self._densifier.observe(absgrad(), camera.project(gaussians.means)[2], photo)
        self._densifier.act(gaussians, self.optimisers.values(), self.steps_done, self.progress)
        self.steps_done += 1


def adam(parameters: list[Any], rate: float, eps: float, weight_decay: float = 0) -> torch.optim.Adam:
    return torch.optim.Adam(parameters, rate, eps=eps, weight_decay=weight_decay, fused=True)


def view_for_step(step: int, count: int) -> int:
    """Every view once an epoch, in a new order each time."""
    return _order_of_epoch(step // count, count)[step % count]


@lru_cache(2)
def _order_of_epoch(epoch: int, count: int) -> list[int]:
    return torch.randperm(count, generator=torch.Generator().manual_seed(epoch)).tolist()
