"""However training is broken off or started again, no trained scene is lost."""

import json
import shutil
import signal
import subprocess
import time
from unittest.mock import Mock

import pytest
import torch

from geoid_core.scene.checkpoint import checkpoints_of, newest_checkpoint, read_checkpoint
from geoid_core.stage import Stage
from geoid_ns.method.trainer import GeoidTrainer
from tests.commands import call, command, ns_train
from tests.synthetic import edit_json

STEPS = 400
SMALL = "--pipeline.model.most-gaussians", 1000, "--pipeline.datamanager.dataparser.long-side", 64
UNREFINED = "--pipeline.model.refine", False

pytestmark = pytest.mark.slow


def interrupt(folder, dataset, with_signal):
    options = "--data", dataset, "--timestamp", "first", "--max-num-iterations", STEPS, "--steps-per-save", 10, *SMALL
    options += UNREFINED
    arguments = command("ns-train", "geoid-splat", "--viewer.quit-on-train-completion", "True", *options)
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        for line in run.stdout:
            if "Step (% Done)" in line:
                break
        while run.poll() is None and not any(folder.rglob("step-*.ckpt")):
            time.sleep(0.01)
        run.send_signal(with_signal)
        said = run.stdout.read()
    assert run.returncode == 128 + with_signal and "Traceback" not in said, said
    first = next(folder.rglob("first"))
    assert f"saved after {read_checkpoint(newest_checkpoint(first)).steps_done} of {STEPS} steps" in said
    return first


def later_run(first):
    (run,) = set(first.parent.iterdir()) - {first}
    return run


def test_ctrl_c_saves_and_the_run_resumes_to_its_end_after_up_has_moved(orbit_dataset, tmp_path):
    dataset = shutil.copytree(orbit_dataset, tmp_path / "scene")
    first = interrupt(tmp_path, dataset, signal.SIGINT)
    edit_json(dataset / "transforms.json", lambda t: t["geoid"].update(up=[0.001, 0, 1]))
    ns_train(tmp_path, "--load-dir", first)
    finished = read_checkpoint(newest_checkpoint(later_run(first)))
    assert finished.steps_done == STEPS and finished.plan == read_checkpoint(newest_checkpoint(first)).plan
    call("ns-eval", "--load-config", first / "config.yml", cwd=tmp_path)
    assert json.loads((tmp_path / "output.json").read_text())["results"]["psnr"] > 14


def test_sigterm_saves_and_its_config_finishes_the_run_elsewhere(orbit_dataset, tmp_path):
    first = interrupt(tmp_path, orbit_dataset, signal.SIGTERM)
    saved = newest_checkpoint(first).read_bytes()
    ns_train(tmp_path, "--load-config", first / "config.yml")
    assert read_checkpoint(newest_checkpoint(later_run(first))).steps_done == STEPS
    assert newest_checkpoint(first).read_bytes() == saved


def test_a_finished_run_is_never_trained_over(orbit_dataset, tmp_path):
    options = "--data", orbit_dataset, "--timestamp", "first", "--max-num-iterations", 3, *SMALL, *UNREFINED
    ns_train(tmp_path, *options)
    first = next(tmp_path.rglob("first"))
    files = {file: file.read_bytes() for file in (first / "config.yml", *checkpoints_of(first))}
    again = ns_train(tmp_path, *options, "--machine.seed", 1, check=False)
    assert again.returncode == 1 and "holds a trained scene" in again.stderr
    ns_train(tmp_path, "--load-config", first / "config.yml")
    assert checkpoints_of(later_run(first)) and all(file.read_bytes() == old for file, old in files.items())


def test_resuming_a_released_run_refines_it_and_keeps_its_edits(released):
    before = Stage.open(released / "run")
    result = ns_train(released, "--load-dir", released / "run", "--data", released / "dataset", "--timestamp", "later")
    after = Stage.open(next(released.rglob("later")))
    assert "The estimated light is" in result.stdout and "Warning" not in result.stdout + result.stderr
    assert torch.equal(after.scene.gaussians.means, before.scene.gaussians.means)
    assert not torch.equal(after.scene.gaussians.materials, before.scene.gaussians.materials)
    selection = after.saved_look().edits[0].selection
    assert torch.equal(after.select(selection), before.select(selection))


@pytest.mark.parametrize("is_due", [False, True])
def test_saving_goes_by_the_clock_too(monkeypatch, is_due):
    monkeypatch.setattr("nerfstudio.engine.trainer.Trainer.train_iteration", Mock())
    trainer = object.__new__(GeoidTrainer)
    trainer._stop_signal, trainer._run, trainer._core = None, Mock(save_is_due=is_due), Mock()
    trainer.train_iteration(7)
    assert trainer._run.save_if_possible.called == is_due
