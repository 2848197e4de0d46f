"""Render a capture with cameras: `python -m training.render_capture OUTPUT`.

It is the bundled scene or, with --seed, a random one. The true maps go to reference/, to measure against.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from geoid_core.imaging import to_pil
from geoid_core.io.transforms_json import camera_entries
from geoid_core.maths.camera import Camera
from geoid_core.maths.colour import linear_to_srgb
from geoid_core.maths.materials import CHANNELS
from geoid_core.optics.presets import preset
from training.renderer import Renderer, Rendering, Shot
from training.scenes import Assets, Scene, random_scene
from training.still_life import still_life

TEST_VIEWS = 6


def orbit(views: int, width: int, phase: float = 0) -> list[Shot]:
    """Another `phase` gives views between these, at other heights and distances."""
    shots = []
    for angle in np.linspace(0, 2 * np.pi, views, endpoint=False) + phase:
        distance, height = 3.2 + 0.2 * np.sin(5 * angle + 9 * phase), 2 + 0.35 * np.sin(3 * angle + 9 * phase)
        eye = np.array([distance * np.cos(angle), distance * np.sin(angle), height])
        shots.append(Shot(eye, np.array([0, 0, 0.35]), 58, width, width * 3 // 4))
    return shots


def write_cameras(file: Path, shots: list[Shot], names: list[str]) -> None:
    frames = []
    for shot, name in zip(shots, names, strict=True):
        world_from_camera = np.vstack([np.column_stack([shot.axes, shot.eye]), [0, 0, 0, 1]])
        lens = shot.width, shot.height, shot.focal, shot.focal, shot.width / 2, shot.height / 2
        entries = camera_entries(Camera(*lens, world_from_camera))
        frames.append({"file_path": name, "transform_matrix": entries.pop("transform_matrix")})
    file.write_text(json.dumps({"camera_model": "OPENCV", **entries, "frames": frames}, indent=1))


def planes_of(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)


def save(planes: torch.Tensor, file: Path, **options: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    to_pil(planes).save(file, **options)


def as_sky(panorama: torch.Tensor, azimuth: float = 0) -> np.ndarray:
    """Turned by that many degrees. The renderer's panoramas have −Y in the middle, and ours three quarters across."""
    columns = round(panorama.shape[2] * (90 + azimuth) / 360)
    return panorama.permute(1, 2, 0).roll(-columns, 1).contiguous().numpy()


def in_sunlight(scene: Scene, azimuth: float, elevation: float) -> Scene:
    return replace(scene, lamps=[], sky=as_sky(preset("sun", elevation), azimuth))


def maps_of(view: Rendering, photo: torch.Tensor) -> torch.Tensor:
    maps = planes_of(view.materials / view.coverage[..., None].clip(1e-3))
    maps[:3] = torch.where(planes_of(view.coverage > 0), linear_to_srgb(maps[:3]), photo)
    return maps


def write_test_views(scene: Scene, folder: Path, width: int, samples: int, exposure: float) -> None:
    """Other views as captured, with their materials and normals, and relit by two presets at an exposure of 0."""
    shots, names = orbit(TEST_VIEWS, width, phase=0.3), [f"{index:02}.png" for index in range(TEST_VIEWS)]
    renderer = Renderer(scene)
    for shot, name in zip(shots, names, strict=True):
        view = renderer.render(shot, samples)
        photo = linear_to_srgb(planes_of(view.radiance * exposure))
        maps = maps_of(view, photo)
        normal = torch.nn.functional.normalize(planes_of(view.normals), dim=0) / 2 + 0.5
        pictures = {"captured": photo, "normal": normal, "coverage": planes_of(view.coverage)}
        for kind, picture in (pictures | {channel: maps[planes] for channel, planes in CHANNELS.items()}).items():
            save(picture, folder / kind / name)
    write_cameras(folder / "cameras.json", shots, names)
    for light in ("sun", "studio"):
        renderer = Renderer(replace(scene, lamps=[], sky=as_sky(preset(light))))
        for shot, name in zip(shots, names, strict=True):
            save(linear_to_srgb(planes_of(renderer.render(shot, samples).radiance)), folder / light / name)


def write_capture(scene: Scene, folder: Path, views: int, width: int, samples: int, *, test_views: bool) -> None:
    renderer, shots, exposure = Renderer(scene), orbit(views, width), 0.0
    stems = [f"{index:02}" for index in range(len(shots))]
    for shot, stem in zip(shots, stems, strict=True):
        view = renderer.render(shot, samples)
        exposure = exposure or 0.17 / np.sqrt(view.radiance[view.coverage > 0]).mean() ** 2
        photo = linear_to_srgb(planes_of(view.radiance * exposure))
        save(photo, folder / f"images/{stem}.jpg", quality=92)
        for channel, planes in CHANNELS.items():
            save(maps_of(view, photo)[planes], folder / f"reference/{channel}/{stem}.jpg", quality=90)
    write_cameras(folder / "transforms.json", shots, [f"images/{stem}.jpg" for stem in stems])
    if test_views:
        write_test_views(scene, folder / "test", width, samples, exposure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, help="training uses those below 100,000")
    parser.add_argument("--assets", type=Path, help="a folder with textures/ and hdri/; without it, all is procedural")
    parser.add_argument("--closed", action="store_true", help="a room with lamps")
    parser.add_argument("--sun", type=float, nargs=2, metavar=("AZIMUTH", "ELEVATION"), help="shoot in hard sunlight")
    parser.add_argument("--views", type=int, default=32)
    parser.add_argument("--width", type=int, default=400)
    parser.add_argument("--samples", type=int, default=25, help="per pixel; a square number")
    parser.add_argument("--test-views", action="store_true", help="also write test/, for benchmarks.quality")
    args = parser.parse_args()

    assets = Assets.load(args.assets) if args.assets else Assets()
    rng = np.random.default_rng(args.seed)
    scene = still_life() if args.seed is None else random_scene(rng, assets, closed=args.closed)
    if args.sun:
        scene = in_sunlight(scene, *args.sun)
    write_capture(scene, args.output, args.views, args.width, args.samples, test_views=args.test_views)


if __name__ == "__main__":
    main()
