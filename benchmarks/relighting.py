"""How long the viewer's frames take: `python benchmarks/relighting.py CONFIG [--size 1920 1080]`."""

import argparse
import statistics
import time
from pathlib import Path

import geoid_core as geoid
from geoid_core.stage import Stage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(400, 300))
    args = parser.parse_args()

    start = time.perf_counter()
    stage = Stage.open(args.config)
    cameras = [camera.resized(tuple(args.size)) for camera in stage.cameras[:10]]
    lamps = geoid.Look(light=stage.renderer.lights.pinned(stage.three_point().light)).lit(env_map="none")
    stage.render(cameras[0], lamps).rgb.cpu()
    print(f"loading to a relit frame: {time.perf_counter() - start:.1f} s, {len(stage.scene.gaussians):,} Gaussians")

    def with_the_key_lamp_moved(share: float) -> geoid.Look:
        key, *others = lamps.light.lamps
        x, y, z = key.position
        return lamps.lit(lamps=(key.but(position=(x + share * key.size, y, z)), *others))

    sun = geoid.Look().lit(env_map="sun")
    hits = filter(None, (stage.pick(camera.position, camera.world_from_camera[:3, 2]) for camera in cameras))
    changes = {
        "three lamps, moving the camera": [(camera, lamps) for camera in cameras],
        "three lamps, moving one": [(cameras[0], with_the_key_lamp_moved(step / 10)) for step in range(1, 11)],
        "sun and sky, moving the camera": [(camera, sun) for camera in cameras],
        "sun and sky, turning them": [(cameras[0], sun.lit(rotation=angle)) for angle in range(10, 110, 10)],
        "a new selection and edit": [(cameras[0], sun.edited(hit.region(), colour=(0.2, 0.4, 0.8))) for hit in hits],
    }
    for name, frames in changes.items():
        times = []
        for frame in frames:
            start = time.perf_counter()
            stage.render(*frame).rgb.cpu()
            times.append(time.perf_counter() - start)
        print(f"{name}: median {statistics.median(times):.3f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
