"""What users stored with a release opens whole."""

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from geoid_core.dataset.reader import read_dataset
from geoid_core.export.splat import export_splat
from geoid_core.export.turntable import Turntable
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.trainer import Trainer
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.imaging import from_pil
from geoid_core.scene.checkpoint import newest_checkpoint, read_checkpoint
from geoid_core.stage import Stage
from tests.synthetic import psnr


@pytest.mark.parametrize("name", ["captured", "edited", "relit"])
def test_the_run_renders_as_it_did(released, name):
    stage = Stage.open(released / "run/config.yml")
    saved = stage.saved_look()
    edited = saved.lit(env_map=None)
    look = {"captured": edited.lit(up=None).but(edits=()), "edited": edited, "relit": saved}[name]
    ((camera, _),) = Turntable(1).shots(stage, look)
    likeness = psnr(stage.photograph(camera, look).cpu(), from_pil(Image.open(released / f"drawn/{name}.png")))
    assert likeness > (40 if name == "relit" else 50)  # shadows and outlines are free to improve


def test_the_run_exports_as_it_did(released):
    stage = Stage.open(released / "run")
    export_splat(stage, stage.saved_look().lit(env_map=None), released / "now.ply")
    then, now = (
        trimesh.load(released / name).metadata["_ply_raw"]["vertex"]["data"] for name in ("drawn/edited.ply", "now.ply")
    )
    assert then.dtype == now.dtype and np.allclose(then.tolist(), now.tolist(), atol=1e-4)


def test_the_run_trains_on_from_its_dataset(released):
    checkpoint, dataset = read_checkpoint(newest_checkpoint(released / "run")), read_dataset(released / "dataset")
    assert checkpoint.plan == {"steps": 200, "long_side": 160, "sh_degree": 1} and len(dataset.channels) == 3
    source = TrainingSet.of_scene(checkpoint.scene, dataset, 160, 0.1)
    trainer = Trainer.resume(checkpoint, source, Plan(210, 160, 1200, 1), torch.device("cpu"))
    fresh = Trainer.start(source, trainer.plan, torch.device("cpu"))
    assert trainer.step() < 0.7 * fresh.step()
    assert not torch.equal(trainer.scene.gaussians.colours, checkpoint.scene.gaussians.colours)
