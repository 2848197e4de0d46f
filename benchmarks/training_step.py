"""Whole training steps a second, with every channel, loss and optimiser: `python benchmarks/training_step.py DATASET`.

The scene is seeded to each size and trained for a while first, so that the Gaussians have a realistic shape.
"""

import argparse
import time
from collections import deque
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
import torch.nn.functional as F

from geoid_core.dataset.reader import read_dataset
from geoid_core.splat.densify import refine
from geoid_core.splat.model import Budget, SplatScene
from geoid_core.splat.training import load_views, new_scene, train
from geoid_core.splat.views import View


def doubled(view: View) -> View:
    camera = view.camera.resized((2 * view.camera.width, 2 * view.camera.height))
    pixels = F.interpolate(view.pixels[None], scale_factor=2, mode="bilinear")[0]
    return replace(
        view,
        camera=camera,
        pixels=pixels,
        mask=None,
        surface=view.surface and replace(view.surface, block=2 * view.surface.block),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    dataset = read_dataset(parser.parse_args().dataset)
    small = load_views(dataset, range(len(dataset.frames)), 400)
    print("| Pixels | Gaussians | Steps a second |\n|---|---|---|")
    for views, count in ((small, 8000), (small, 40_000), (small, 100_000), (list(map(doubled, small)), 8000)):
        scene = new_scene(dataset, views, int(count / 0.3), 2)
        steps = train(scene, views, Budget(10**6, 0, 0, 2))
        deque(islice(steps, 70), 0)
        steps.close()
        with torch.no_grad():
            while len(scene.gaussians) < count:
                refine(scene.splats, [], scene.splats["log_radii"].amax(1).exp(), count)
        steps = train(SplatScene.from_state(scene.state_dict()), views, Budget(10**6, 0, 0, 2))
        deque(islice(steps, 3), 0)
        start = time.perf_counter()
        deque(islice(steps, 45), 0)
        rate = 45 / (time.perf_counter() - start)
        print("| {}×{} | {:,} | {:.1f} |".format(*views[0].camera.size, len(scene.gaussians), rate), flush=True)


if __name__ == "__main__":
    main()
