"""Training with no Nerfstudio: the same scene, losses and schedule as `ns-train geoid-splat`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch

from geoid_core.dataset.reader import Dataset
from geoid_core.materials import CHANNELS, NEUTRAL
from geoid_core.progress import track, warn
from geoid_core.rotations import Similarity
from geoid_core.splat.cpu.heap import keep_freed_memory
from geoid_core.splat.model import EPSILON, LEARNING_RATES, Budget, SplatScene
from geoid_core.splat.rasterise import check_back_end
from geoid_core.splat.seeding import read_points, seed_gaussians
from geoid_core.splat.views import View, load_view, model_frame
from geoid_core.workers import in_threads

SEEDED = 0.3
"""The share of the budget of Gaussians that training starts with."""


def frame_of(dataset: Dataset) -> Similarity:
    return model_frame([frame.camera for frame in dataset.frames], dataset.up)


def load_views(dataset: Dataset, frames: Sequence[int], long_side: int) -> list[View]:
    """They stay on the CPU, at one byte a channel."""
    load = partial(load_view, model_from_dataset=frame_of(dataset), long_side=long_side)
    return list(track(in_threads(load, [dataset.frames[i] for i in frames]), "Loading views", len(frames)))


def new_scene(dataset: Dataset, views: Sequence[View], most_gaussians: int, sh_degree: int) -> SplatScene:
    for channel in CHANNELS.keys() - dataset.channels:
        warn(f"The dataset has no {channel} maps, so {channel} is {NEUTRAL[CHANNELS[channel].start]} everywhere.")
    keep_freed_memory()
    frame = frame_of(dataset)
    gaussians = seed_gaussians(views, read_points(dataset.points, frame), int(SEEDED * most_gaussians), sh_degree)
    return SplatScene(gaussians, [view.camera for view in views], frame)


def adam(parameters: list[Any], rate: float, eps: float, weight_decay: float = 0) -> torch.optim.Adam:
    return torch.optim.Adam(parameters, rate, eps=eps, weight_decay=weight_decay, fused=True)


def view_for_step(step: int, count: int) -> int:
    """Every view once an epoch, in a new order each time."""
    return int(torch.randperm(count, generator=torch.Generator().manual_seed(step // count))[step % count])


def train(scene: SplatScene, views: Sequence[View], budget: Budget) -> Iterator[float]:
    """Trains on the scene's device, and yields each step's loss."""
    check_back_end(scene.backdrop.device)
    optimisers = {
        name: adam(group, LEARNING_RATES[name], EPSILON[name]) for name, group in scene.parameter_groups().items()
    }
    for step in range(budget.steps):
        index, progress = view_for_step(step, len(views)), step / budget.steps
        scene.before_step(optimisers, progress)
        scene.zero_grad()
        loss = torch.stack(list(scene.losses(views[index].to(scene.backdrop.device), index, progress).values())).sum()
        loss.backward()
        for optimiser in optimisers.values():
            optimiser.step()
        scene.after_step(optimisers, step, progress, budget.most_gaussians)
        yield float(loss.detach())
