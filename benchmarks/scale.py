"""Time, memory and agreement of a large capture against every tenth view of it, once the cameras are placed.

python -m training.render_capture orbit --views 320 --samples 4
python -m benchmarks.scale orbit
"""

import argparse
import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from geoid_core.dataset import folder
from geoid_core.io.photos import Photo
from geoid_core.maths.materials import CHANNELS
from geoid_core.maths.tracks import Tracks
from geoid_core.pipeline import process
from geoid_core.processing.capture.sources import read_capture
from geoid_core.processing.consensus.metrics import measure
from geoid_core.processing.geometry.placing import place_cameras
from geoid_core.processing.predictors.given_maps import GivenMaps
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.progress import console
from geoid_core.settings import Settings

SETTINGS = Settings("lite", geometry="colmap")


def placed(data: Path, output: Path) -> tuple[list[Photo], Tracks]:
    """The photos and their held-out tracks. The cameras stay in the output's cache."""
    with folder.claim(output) as root:
        capture = read_capture(data, cache := Cache(root), SETTINGS.video_frames)
        _, capture = place_cameras(capture, None, SETTINGS.seed, cache)
        return capture.photos, capture.tracks.split()[1]


def timed(data: Path, output: Path) -> tuple[float, float]:
    console.stderr, start = True, time.process_time()
    process(data, output, SETTINGS)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("capture", type=Path, help="a folder with transforms.json")
    capture = parser.parse_args().capture.resolve()
    transforms = json.loads((capture / "transforms.json").read_bytes())
    frames = [frame | {"file_path": str(capture / frame["file_path"])} for frame in transforms["frames"]]
    print("| Views | Core seconds | Peak memory, GB | MAD: albedo | roughness | metallicity |\n" + "|---" * 6 + "|")
    console.stderr, shared = True, None
    with tempfile.TemporaryDirectory() as work:
        for stride in (10, 1):
            data, output = Path(work, f"{stride}.json"), Path(work, str(stride))
            data.write_text(json.dumps(transforms | {"frames": frames[::stride]}))
            found = placed(data, output)
            photos, tracks = shared = shared or found  # both are measured on the views that they share
            with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:  # so that the peak memory is its own
                seconds, memory = fresh.submit(timed, data, output).result()
            figures = measure(GivenMaps(output).predict(photos), tracks, list(CHANNELS))
            mads = " | ".join(f"{figure.mad:.4f}" for figure in figures.values())
            print(f"| {len(frames[::stride])} | {seconds:.0f} | {memory:.2f} | {mads} |", flush=True)


if __name__ == "__main__":
    main()
