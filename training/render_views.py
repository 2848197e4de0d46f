"""Render lite's training set: `python -m training.render_views ASSETS OUTPUT`. Run it again to go on."""

import argparse
from pathlib import Path

import numpy as np
from numpy.random import Generator

from training.renderer import Renderer, Shot
from training.scenes import Assets, random_scene

VIEWS_PER_SCENE = 3


def random_shot(rng: Generator) -> Shot:
    angle, distance = rng.uniform(0, 2 * np.pi), rng.uniform(1.7, 3.5)
    eye = np.array([distance * np.cos(angle), distance * np.sin(angle), rng.uniform(0.8, 2.3)])
    return Shot(eye, rng.normal([0, 0, 0.45], [0.5, 0.5, 0.25]), rng.uniform(40, 75), width=256, height=192)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--scenes", type=int, default=1000)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    assets = Assets.load(args.assets)
    for seed in range(args.scenes):
        path = args.output / f"{seed:05}.npy"
        if path.exists():
            continue
        rng = np.random.default_rng(seed)
        renderer = Renderer(random_scene(rng, assets, closed=rng.random() < 0.5))
        views = [renderer.render(random_shot(rng), samples=4) for _ in range(VIEWS_PER_SCENE)]
        packed = np.stack([np.dstack([view.radiance.clip(0, 1e4), view.materials, view.coverage]) for view in views])
        np.save(path.with_suffix(".part.npy"), packed.astype(np.float16))
        path.with_suffix(".part.npy").rename(path)


if __name__ == "__main__":
    main()
