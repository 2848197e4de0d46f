"""The public names, used as docs/python.md and the examples use them."""

import ast
import pickle
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

import geoid_core as geoid
from geoid_core.errors import WouldOverwrite
from geoid_core.fitting.trainer import Trainer
from geoid_core.maths.rotations import Similarity
from geoid_core.scene.checkpoint import checkpoints_of
from geoid_core.scene.frame import ModelFrame
from tests.synthetic import BALL, RADIUS, psnr

ROOT = Path(__file__).parents[2]
SMALL = {"long_side": 48, "most_gaussians": 500, "refine": False}


def python(*arguments, cwd=None, returncode=0):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)
    assert result.returncode == returncode, result.stderr
    return result


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/python.md").read_text()
    assert all(getattr(geoid, name).__name__ == name for name in geoid.__all__)
    assert not [name for name in geoid.__all__ if not re.search(rf"`{name}\b", reference)]


def test_one_frame_goes_in_and_comes_out(stage):
    move = Similarity.of(Rotation.from_rotvec([1, 0.5, -2]).as_matrix(), 40, [3, -2, 1])
    moved = geoid.Stage(replace(stage.scene, frame=ModelFrame((stage.scene.frame @ move.inverse()).matrix)))
    centre, eye = move.points(torch.stack([BALL, torch.tensor([0.6, -2.7, 1.5])])).numpy()
    camera = geoid.Camera.looking_at(centre, eye, moved.up, size=(64, 48))
    hits = moved.pick_pixel(camera, 32, 24), moved.pick_ray(eye, centre - eye)
    for hit in hits:
        assert np.linalg.norm(hit.point - centre) == pytest.approx(40 * RADIUS, rel=0.1)
        assert hit.normal @ (eye - centre) / np.linalg.norm(eye - centre) > 0.9
    assert moved.pick_pixel(camera, 32, 1) is None

    red, _, blue = moved.photograph(camera, geoid.Look().edited(hits[0].region(), colour=(0, 0, 1)), "albedo")[
        :, 24, 32
    ]
    assert blue > 0.7 and red < 0.2
    assert psnr(moved.photograph(moved.viewpoints[2]), moved.photograph(moved.cameras[2])) > 60


def test_paths_may_be_text_and_training_goes_on_where_it_stopped(orbit_dataset, tmp_path, monkeypatch):
    def step(trainer, real=Trainer.step):
        if trainer.steps_done == 3:
            signal.raise_signal(signal.SIGINT)
        steps.append(real(trainer))

    steps, run = [], str(tmp_path / "run")
    monkeypatch.setattr(Trainer, "step", step)
    with pytest.raises(KeyboardInterrupt):
        geoid.train(str(orbit_dataset), run, 10, **SMALL)
    assert checkpoints_of(Path(run))[0].name == "step-000000003.ckpt"
    for _ in range(2):
        geoid.train(str(orbit_dataset), run)
    assert len(steps) == 10
    with pytest.raises(geoid.GeoidError, match="other settings"):
        geoid.train(orbit_dataset, run, most_gaussians=900)

    stage = geoid.Stage.open(run)
    geoid.write_look(look := geoid.Look().edited(geoid.Invert(), roughness=0.25), f"{run}/edits.json")
    assert geoid.read_look(f"{run}/edits.json") == stage.saved_look() == look
    assert geoid.export_splat(stage, look, f"{run}/scene.ply") == len(stage.scene.gaussians)
    files = geoid.render(stage, look, f"{run}/pictures", stage.viewpoints[:2], channel="roughness")
    assert [np.median(Image.open(file).crop((12, 24, 36, 36))) for file in files] == [64, 64]


def test_errors_name_no_flag_and_reach_other_processes():
    texts = [
        node.value
        for file in (ROOT / "geoid_core").rglob("*.py")
        if file.stem not in ("gpu_support", "gsplat_build")  # these run nvidia-smi and nvcc
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    assert not [text for text in texts if re.search(r"(^|\s)--[a-z]", text) and "pip " not in text]
    for error in (geoid.GeoidError("No.", steps=3), WouldOverwrite("It exists.")):
        assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.slow
def test_importing_needs_no_nerfstudio_and_changes_nothing_global():
    python(
        "-c",
        """
import os, signal, sys, torch
from PIL import Image
def state():
    pillow = Image.MAX_IMAGE_PIXELS, Image.registered_extensions().copy()
    return pillow, dict(os.environ), torch.get_num_threads(), torch.get_rng_state().tolist(), signal.getsignal(2)
before, sys.modules["nerfstudio"] = state(), None
from geoid_core import *
assert state() == before
""",
    )


@pytest.mark.slow
@pytest.mark.parametrize(("example", "picture"), [("02_relight", "relit"), ("03_edit", "edited")])
def test_the_released_examples_draw(run, tmp_path, example, picture):
    python(ROOT / f"examples/{example}.py", run, cwd=tmp_path)
    assert np.array(Image.open(tmp_path / f"{picture}.png")).std() > 20


@pytest.mark.slow
def test_the_released_example_processes(capture, tmp_path):
    shutil.copytree(capture, tmp_path / "examples/scene")
    assert "albedo: MAD" in python(ROOT / "examples/01_process.py", cwd=tmp_path).stdout


@pytest.mark.slow
def test_a_batch_goes_past_a_bad_capture(capture, tmp_path):
    shutil.copytree(capture, tmp_path / "captures/good")
    (tmp_path / "captures/empty").mkdir()
    (tmp_path / "quick.yaml").write_text("predictor: lite\nresolution: 64\ndepth_resolution: 120\nconsistency: none")
    arguments = "captures", "out", "--steps", 60, "--config", "quick.yaml"
    failures = python(ROOT / "examples/04_batch.py", *arguments, cwd=tmp_path, returncode=1).stderr
    assert "empty: There are no photos" in failures and "good" not in failures
    assert all((tmp_path / "out/good" / name).stat().st_size > 5000 for name in ("scene.ply", "scene.glb", "video.mp4"))
