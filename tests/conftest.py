import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pillow_heif
import pytest
import torch
from hypothesis import settings

from geoid_core.stage import Stage
from geoid_core.training import train
from tests.synthetic import arc, in_sunlight, shoot, write_capture, write_dataset

pillow_heif.register_heif_opener()  # to write test photos
# A shell ignores Ctrl-C in its background jobs, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.pop("GEOID_DEBUG", None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shots():
    return [shoot(camera) for camera in arc(8, 64, size=(240, 180))]


@pytest.fixture(scope="session")
def _capture(shots, tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("capture"), shots)


@pytest.fixture
def capture(_capture, tmp_path):
    """A folder with images/, maps/ and transforms.json, for one test to change."""
    return shutil.copytree(_capture, tmp_path / "scene")


@pytest.fixture(scope="session")
def orbit_dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("orbit"), [shoot(camera) for camera in arc(20, 360)])


@pytest.fixture(scope="session")
def _run(orbit_dataset, tmp_path_factory):
    return train(orbit_dataset, tmp_path_factory.mktemp("run"), 500, most_gaussians=9000, refine=False).folder


@pytest.fixture
def run(_run, tmp_path):
    """What --load-config takes, for a copy of a finished run."""
    return shutil.copytree(_run, tmp_path / "run") / "config.yml"


@pytest.fixture(scope="session")
def stage(_run):
    return Stage.open(_run)


@pytest.fixture(scope="session")
def sunlit(tmp_path_factory):
    """A refined stage, from photos in hard sunlight and maps that kept half of the shading."""
    folder = tmp_path_factory.mktemp("sunlit")
    write_dataset(folder / "dataset", [in_sunlight(shoot(camera)) for camera in arc(20, 360)])
    return train(folder / "dataset", folder / "run", 600, most_gaussians=9000)


@pytest.fixture(scope="session")
def sam_weights():
    """In the hub's cache. The tests themselves run offline."""
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    fetch = "from geoid_core.objects.segmenter import *; load_sam(torch.device('cpu'))"
    if subprocess.run([sys.executable, "-c", fetch], env=online, capture_output=True).returncode:
        pytest.skip("SAM 2.1 could not be downloaded")


@pytest.fixture
def released(tmp_path):
    """A copy of what release 0.1.0 wrote."""
    return shutil.copytree(Path(__file__).parent / "fixtures/format_1", tmp_path / "released")
