"""From photos of a sunlit scene to its relighting scores: `python -m benchmarks.sunlit FOLDER`.

It renders the bundled still life in hard sunlight, processes it with lite, trains with the defaults, and scores the run
without and with refinement. It also draws FOLDER/relit.jpg, the README's picture. Run again, it reuses what is there.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch

import geoid_core as geoid
from benchmarks.quality import score
from geoid_core.export.camera_paths import read_cameras
from training.render_capture import in_sunlight, write_capture
from training.still_life import still_life

AZIMUTH, ELEVATION = 140, 55


def error_of_the_sun(stage: geoid.Stage) -> float:
    """In degrees."""
    azimuth, elevation = np.radians([AZIMUTH, ELEVATION])
    truth = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    strongest = max(stage.renderer.lights.estimate.emitters, key=lambda emitter: emitter.strength)
    return math.degrees(math.acos(min(strongest.place.vector @ stage.scene.frame.rotation @ truth, 1)))


def draw_the_picture(stage: geoid.Stage, camera: geoid.Camera, file: Path) -> None:
    """As captured, its albedo, under a low sun from the other side, and under lamps."""
    lamps = [
        geoid.Lamp(kind="spot", position=(2.2, 1.6, 2.6), temperature=3400, intensity=40, size=0.3, cone=62, blend=0.6),
        geoid.Lamp(position=(-1.5, -2, 1.5), temperature=12_000, intensity=3, size=0.8),
    ]
    pictures = [
        stage.photograph(camera),
        stage.photograph(camera, channel="albedo"),
        stage.photograph(camera, geoid.Look().lit(env_map="sun", sun_elevation=22, rotation=50, tone="filmic")),
        stage.photograph(camera, geoid.Look().lit(env_map="none", lamps=lamps, tone="filmic")),
    ]
    geoid.to_pil(torch.cat(pictures, 2)).save(file, quality=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not (folder / "test/studio/05.png").exists():
        write_capture(in_sunlight(still_life(), AZIMUTH, ELEVATION), folder, 32, 400, 25, test_views=True)
    dataset = geoid.process(folder, settings=geoid.Settings("lite")).output
    stage = geoid.train(dataset, folder / "run")

    before, after = (score(each, folder / "test") for each in (geoid.Stage(stage.scene.unrefined()), stage))
    print(f"{'':<20}{'the maps':>10}{'refined':>10}")
    for name in before:
        print(f"{name:<20}{before[name]:>10.2f}{after[name]:>10.2f}")
    print(f"The sun was found within {error_of_the_sun(stage):.1f}°.")
    draw_the_picture(stage, read_cameras(folder / "test/cameras.json", stage.scene.frame)["01"], folder / "relit.jpg")


if __name__ == "__main__":
    main()
