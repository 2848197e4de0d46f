"""How long the viewer's frames take at 400×300: `python benchmarks/relighting.py CONFIG [PANORAMA]`."""

import argparse
import statistics
import time
from pathlib import Path

from geoid_core.editing.look import Edit, Look, Region
from geoid_core.stage import Stage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("panorama", type=Path, nargs="?")
    args = parser.parse_args()
    look = Look().lit(env_map=str(args.panorama.resolve()) if args.panorama else "sun")

    start = time.perf_counter()
    stage = Stage.open(args.config)
    cameras = [camera.resized((400, 300)) for camera in stage.cameras[:10]]
    stage.render(cameras[0], look).rgb.cpu()
    print(f"loading to a relit frame: {time.perf_counter() - start:.1f} s, {len(stage.scene.gaussians):,} Gaussians")

    hits = filter(None, (stage.pick(camera.position, camera.world_from_camera[:3, 2]) for camera in cameras))
    edits = [Edit(selection=(Region(point=hit.point, material=hit.material),), colour=(0.2, 0.4, 0.8)) for hit in hits]
    changes = {
        "moving the camera": [(camera, look) for camera in cameras],
        "turning the light": [(cameras[0], look.lit(rotation=angle)) for angle in range(10, 110, 10)],
        "a new selection and edit": [(cameras[0], Look(light=look.light, edits=(edit,))) for edit in edits],
    }
    for name, frames in changes.items():
        times = []
        for frame in frames:
            start = time.perf_counter()
            stage.render(*frame).rgb.cpu()
            times.append(time.perf_counter() - start)
        print(f"{name}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
