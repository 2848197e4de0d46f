import subprocess
import sys

import pytest
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from nerfstudio.data.datasets.base_dataset import InputDataset
from PIL import Image

from tests.commands import call

pytestmark = pytest.mark.slow


def test_the_literal_command_makes_a_dataset_that_stock_nerfstudio_loads(capture):
    for path in (capture / "images").iterdir():
        Image.open(path).resize((1680, 1260)).save(path, compress_level=1)
    said = call("ns-process-data", "geoid", "--data", capture, "--config", "preview", "--consistency", "none").stdout
    assert f"ns-train geoid-splat --data {capture / 'geoid'}" in said and "albedo" in said

    outputs = NerfstudioDataParserConfig(data=capture / "geoid", load_3D_points=True).setup().get_dataparser_outputs()
    assert (
        InputDataset(outputs)[0]["image"].shape
        == (630, 840, 3)
        == (int(outputs.cameras.height[0]), int(outputs.cameras.width[0]), 3)
    )
    assert len(outputs.metadata["points3D_xyz"]) > 5000 and outputs.metadata["points3D_rgb"].float().std() > 10


def test_missing_weights_fail_at_once_with_both_ways_out(capture):
    result = call(
        "ns-process-data", "geoid", "--data", capture, "--weights", capture / "maps", "--seed", 4, check=False
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "Finding features" not in result.stdout
    assert all(
        f"ns-process-data geoid --data {capture} --seed 4 {way}" in line for way in ("--weights", "--predictor lite")
    )
    assert not (capture / "geoid").exists()


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_stock_subcommands_survive_a_broken_plugin():
    result = python(
        "import sys; sys.modules['geoid_ns.commands.process'] = None; sys.argv[1:] = ['images', '--help']\n"
        "from nerfstudio.scripts.process_data import entrypoint; entrypoint()"
    )
    assert result.returncode == 0 and "--matching-method" in result.stdout and "could not add" in result.stderr


def test_the_hook_loads_nothing_and_the_core_needs_no_nerfstudio():
    result = python(
        "import sys; assert 'geoid_ns.hook' in sys.modules and not {'tyro', 'geoid_core'} & set(sys.modules)\n"
        "sys.modules['nerfstudio'] = None; import geoid_core.pipeline, geoid_core.fitting.trainer, geoid_core.stage"
    )
    assert result.returncode == 0, result.stderr
