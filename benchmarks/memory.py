"""Peak memory at the stated limits: `python -m benchmarks.memory RUN DATASET`, on the bundled scene's run and dataset.

Each case runs in a process of its own. The large inputs are the dataset's files, enlarged or named many times.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

LARGEST_PHOTO = 12640, 9480
"""Of those that are kept at their full size."""
LARGEST_SHRUNK_PHOTO = 18600, 13950
LARGEST_PANORAMA = 20_000, 10_000
MOST_VIEWS = 3000
FILES = "file_path", "albedo_file_path", "roughness_file_path", "metallicity_file_path", "geometry_file_path"


def measure(name: str, program: str, *arguments: object) -> None:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    memory = "failed" if status else f"{usage.ru_maxrss / 2**20:.1f}"
    print(f"| {name} | {time.perf_counter() - start:.0f} | {memory} |", flush=True)


def enlarged(dataset: Path, folder: Path, count: int, size: tuple[int, int]) -> dict:
    """The first frames, with their photos and maps at this size."""
    transforms = json.loads((dataset / "transforms.json").read_bytes())
    frames = transforms["frames"][:count]
    for frame in frames:
        for key in FILES[:-1]:
            (folder / frame[key]).parent.mkdir(parents=True, exist_ok=True)
            Image.open(dataset / frame[key]).resize(size).save(folder / frame[key], compress_level=1)
        frame["geometry_file_path"] = str(dataset.resolve() / frame["geometry_file_path"])
    transforms = {"geoid": transforms["geoid"], "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(transforms))
    return transforms


def repeated(transforms: dict, folder: Path) -> Path:
    frames = []
    for index in range(MOST_VIEWS):
        frame = transforms["frames"][index % len(transforms["frames"])]
        photo = folder / frame["file_path"]
        photo.with_stem(f"view_{index}").hardlink_to(photo)
        frames.append(frame | {"file_path": str(photo.with_stem(f"view_{index}"))})
    (folder / "transforms.json").write_text(json.dumps(transforms | {"frames": frames}))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("dataset", type=Path)
    args = parser.parse_args()
    print("| Case | Seconds | Peak memory, GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        render = "render", "--load-config", args.run, "--env-map", "sun", "--output-dir", work / "out", "--overwrite"
        for side in (3840, 8192):
            measure(f"A relit frame {side:,} wide", "geoid", *render, "--frames", 1, "--long-side", side)
        measure("A video of three such frames", "geoid", *render, "--frames", 3, "--long-side", 8192, "--video")
        cv2.imwrite(str(panorama := work / "sky.hdr"), np.ones((*LARGEST_PANORAMA[::-1], 3), np.float32))
        measure("A panorama of 20,000 × 10,000", "geoid", *render, "--frames", 1, "--env-map", panorama)
        mesh = "export", "mesh", "--load-config", args.run, "--output", work / "a.glb", "--texture-size", 4096
        measure("A mesh with textures of 4,096", "geoid", *mesh)

        enlarged(args.dataset, large := work / "large", 3, LARGEST_PHOTO)
        process = "process", "--data", large, "--output-dir", work / "processed"
        measure("Three photos of 120 megapixels", "geoid", *process, "--predictor", "lite")
        measure("The same, with given maps as large", "geoid", *process, "--predictor", "maps", "--maps", large)
        (photos := work / "photos").mkdir()
        for photo in sorted((args.dataset / "images").iterdir())[:3]:
            Image.open(photo).convert("RGB").resize(LARGEST_SHRUNK_PHOTO).save(photos / f"{photo.stem}.jpg")
        process = "process", "--data", photos, "--output-dir", work / "shrunk"
        measure("Three photos of 260 megapixels", "geoid", *process, "--predictor", "lite")

        many = repeated(enlarged(args.dataset, work / "many", 32, (1600, 1200)), work / "many")
        train = "--data", many, "--output-dir", work, "--max-num-iterations", 60
        options = "--pipeline.datamanager.dataparser.long-side", 1600, "--viewer.quit-on-train-completion", True
        measure("60 steps on 3,000 views of 1600×1200", "ns-train", "geoid-splat", *train, *options)


if __name__ == "__main__":
    main()
