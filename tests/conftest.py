import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from geoid_core.stage import Stage
from tests.commands import ns_train
from tests.synthetic import arc, shoot, write_capture, write_dataset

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
    output = tmp_path_factory.mktemp("runs")
    ns_train(output, "--data", orbit_dataset, "--max-num-iterations", 500, "--pipeline.model.most-gaussians", 9000)
    return next(output.rglob("config.yml"))


@pytest.fixture
def run(_run, tmp_path):
    """The config.yml of a copy of a finished `ns-train geoid-splat`."""
    return shutil.copytree(_run.parent, tmp_path / "run") / "config.yml"


@pytest.fixture(scope="session")
def stage(_run):
    return Stage.open(_run)


@pytest.fixture
def released(tmp_path):
    """A copy of what release 0.1.0 wrote."""
    return shutil.copytree(Path(__file__).parent / "fixtures/format_1", tmp_path / "released")
