"""Render a capture with cameras: `python -m training.render_capture OUTPUT`.

It is the bundled scene or, with --seed, a random one. The true maps go to reference/, to measure against.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

from geoid_core.imaging import to_pil
from geoid_core.io.transforms_json import camera_entries
from geoid_core.maths.camera import Camera
from geoid_core.maths.colour import linear_to_srgb
from geoid_core.maths.materials import CHANNELS
from training.renderer import Renderer, Shot
from training.scenes import Assets, random_scene
from training.still_life import still_life


def orbit(views: int, width: int) -> list[Shot]:
    shots = []
    for angle in np.linspace(0, 2 * np.pi, views, endpoint=False):
        distance, height = 3.2 + 0.2 * np.sin(5 * angle), 2 + 0.35 * np.sin(3 * angle)
        eye = np.array([distance * np.cos(angle), distance * np.sin(angle), height])
        shots.append(Shot(eye, np.array([0, 0, 0.35]), 58, width, width * 3 // 4))
    return shots


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, help="training uses those below 100,000")
    parser.add_argument("--assets", type=Path, help="a folder with textures/ and hdri/; without it, all is procedural")
    parser.add_argument("--closed", action="store_true", help="a room with lamps")
    parser.add_argument("--views", type=int, default=32)
    parser.add_argument("--width", type=int, default=400)
    parser.add_argument("--samples", type=int, default=25, help="per pixel; a square number")
    args = parser.parse_args()

    assets = Assets.load(args.assets) if args.assets else Assets()
    rng = np.random.default_rng(args.seed)
    renderer = Renderer(still_life() if args.seed is None else random_scene(rng, assets, closed=args.closed))
    frames, exposure = [], None

    def path(name: str) -> Path:
        (args.output / name).parent.mkdir(parents=True, exist_ok=True)
        return args.output / name

    for index, shot in enumerate(orbit(args.views, args.width)):
        view, stem = renderer.render(shot, args.samples), f"{index:02}"
        exposure = exposure or 0.17 / np.sqrt(view.radiance[view.coverage > 0]).mean() ** 2
        photo = linear_to_srgb(torch.from_numpy(view.radiance * exposure).permute(2, 0, 1))
        to_pil(photo).save(path(f"images/{stem}.jpg"), quality=92)
        world_from_camera = np.vstack([np.column_stack([shot.axes, shot.eye]), [0, 0, 0, 1]])
        lens = shot.width, shot.height, shot.focal, shot.focal, shot.width / 2, shot.height / 2
        entries = camera_entries(Camera(*lens, world_from_camera))
        frames.append({"file_path": f"images/{stem}.jpg", "transform_matrix": entries.pop("transform_matrix")})
        maps = torch.from_numpy(view.materials / view.coverage[..., None].clip(1e-3)).permute(2, 0, 1)
        maps[:3] = torch.where(torch.from_numpy(view.coverage > 0), linear_to_srgb(maps[:3]), photo)
        for channel, planes in CHANNELS.items():
            to_pil(maps[planes]).save(path(f"reference/{channel}/{stem}.jpg"), quality=90)
    path("transforms.json").write_text(json.dumps({"camera_model": "OPENCV", **entries, "frames": frames}, indent=1))


if __name__ == "__main__":
    main()
