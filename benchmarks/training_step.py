"""Whole training steps a second, with every channel, loss and optimiser: `python benchmarks/training_step.py DATASET`.

The scene is seeded to each size and trained for a while first, so that the Gaussians have a realistic shape.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F

from geoid_core.dataset.reader import read_dataset
from geoid_core.fitting.densify import SEEDED_SHARE, Densifier
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.seeding import seed_scene
from geoid_core.fitting.trainer import Trainer
from geoid_core.fitting.training_set import TrainingSet, TrainingViews
from geoid_core.fitting.views import TrainingView
from geoid_core.maths.camera import Camera
from geoid_core.runtime.workers import few_torch_threads

STEPS = 45
NO_GROWTH = Plan(steps=10**6, long_side=400, most_gaussians=100, sh_degree=2)


class Doubled(TrainingSet):
    def view(self, frame: int, camera: Camera | None = None) -> TrainingView:
        view = super().view(frame, camera)
        return replace(
            view,
            camera=view.camera.resized((2 * view.camera.width, 2 * view.camera.height)),
            pixels=F.interpolate(view.pixels[None], scale_factor=2, mode="bilinear")[0],
            mask=None,
            sky=None if view.sky is None else view.sky.repeat_interleave(2, 0).repeat_interleave(2, 1),
            surface=view.surface and replace(view.surface, block=2 * view.surface.block),
        )


def seconds_for(steps: int, trainer: Trainer) -> tuple[float, float]:
    """By the clock, and summed over the cores."""
    clock, cores = time.perf_counter(), time.process_time()
    for _ in range(steps):
        trainer.step()
    return time.perf_counter() - clock, time.process_time() - cores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    source = TrainingSet.new(read_dataset(parser.parse_args().dataset), NO_GROWTH.long_side, 0)
    small, large = TrainingViews(source), TrainingViews(Doubled(**vars(source)))
    print("| Pixels | Gaussians | Steps a second | Core ms a step |\n|---|---|---|---|")
    for views, count in ((small, 8000), (small, 40_000), (small, 100_000), (large, 8000)):
        seeded = seed_scene(views, NO_GROWTH.updated(most_gaussians=int(count / SEEDED_SHARE)))
        trainer = Trainer(seeded, views, NO_GROWTH)
        seconds_for(70, trainer)
        gaussians = trainer.scene.gaussians
        while len(gaussians) < count:
            Densifier(len(views), count).prune_and_split(
                gaussians, [], gaussians.log_radii.detach().amax(1).exp(), count
            )
        trainer = Trainer(trainer.scene.copy_to(torch.device("cpu")), views, NO_GROWTH)
        seconds_for(3, trainer)
        clock, cores = (seconds / STEPS for seconds in seconds_for(STEPS, trainer))
        width, height = views[0].camera.size
        print(f"| {width}×{height} | {len(gaussians):,} | {1 / clock:.1f} | {1000 * cores:.0f} |", flush=True)


if __name__ == "__main__":
    with few_torch_threads():
        main()
