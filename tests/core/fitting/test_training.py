import errno
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from geoid_core.dataset.reader import read_dataset
from geoid_core.errors import GeoidError
from geoid_core.fitting import training_set
from geoid_core.fitting.densify import Densifier
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.run import Run
from geoid_core.fitting.trainer import Trainer
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.imaging import to_pil
from geoid_core.maths.materials import NEUTRAL
from geoid_core.maths.rotations import Similarity
from geoid_core.scene.checkpoint import checkpoints_of
from geoid_core.splat.gbuffer import draw
from tests.synthetic import arc, cut_out, look_at, psnr, shoot, write_dataset

NEW_VIEW = look_at([1.3, -2.4, 1.7])


def start(folder, steps):
    plan = Plan(steps, long_side=160, most_gaussians=5000, sh_degree=1)
    return Trainer.start(TrainingSet.new(read_dataset(folder), 160, 0), plan, torch.device("cpu"))


def trained(folder, steps):
    trainer = start(folder, steps)
    losses = [float(trainer.step()) for _ in range(steps)]
    return trainer.scene, losses


def test_a_new_view_has_the_true_colour_materials_and_surface(stage):
    truth = shoot(NEW_VIEW)
    gbuffer, rgb = stage.render(stage.scene.frame.camera(NEW_VIEW))
    solid = truth.depth > 0
    assert psnr(rgb.cpu()[:, solid], truth.photo[:, solid]) > 23
    assert psnr(gbuffer.maps.cpu()[:, solid], truth.maps[:, solid]) > 24
    assert (gbuffer.normals.cpu() * truth.normals).sum(0)[solid].clamp(max=1).acos().mean() < np.radians(8)
    assert (gbuffer.depth.cpu() / stage.scene.frame.scale / truth.depth - 1)[solid].abs().median() < 0.005
    assert gbuffer.coverage[0].cpu()[~solid].mean() < 0.05


def test_a_blank_backdrop_is_seeded_clear_of_the_cameras(tmp_path):
    shots = list(map(shoot, arc(12, 360)))
    for shot in shots:
        shot.photo[:, shot.depth == 0] = 0.35
    write_dataset(tmp_path, shots)
    for file in tmp_path.rglob("*.npz"):
        stored = dict(np.load(file))
        np.savez(file, **stored | {"sky": np.zeros_like(stored["sky"])})
    scene = start(tmp_path, 1).scene
    means = scene.gaussians.means.detach()
    backdrop = means[(means[:, 2] > 0) & ((scene.gaussians.colours - 0.35).abs().amax(1) < 0.01)]
    eyes = torch.tensor(np.array([camera.position for camera in scene.cameras])).float()
    assert len(backdrop) > 50 and torch.cdist(backdrop, eyes).amin(1).quantile(0.1) > 0.5


def test_one_wrong_view_and_drifting_white_balance_leave_no_stain(tmp_path, shots):
    write_dataset(tmp_path, shots)
    Image.new("RGB", (240, 180), "lime").save(tmp_path / "maps/albedo/03.png")
    gain = torch.tensor([0.8, 0.7, 0.6])
    to_pil(shots[3].photo * gain[:, None, None]).save(tmp_path / "images/03.png")
    scene, _ = trained(tmp_path, 400)
    with torch.no_grad():
        gbuffer = draw(scene.gaussians, scene.frame.camera(shots[3].camera))
    assert (gbuffer.maps - shots[3].maps)[:3, shots[3].ball].mean(1).abs().max() < 0.03
    assert (scene.exposures[3] - scene.exposures.median(0).values).exp().sub(gain).abs().max() < 0.05


def test_transparent_pixels_are_empty_space(tmp_path):
    shots = [shoot(camera) for camera in arc(10, 360, target=(0.45, 0, 0.4), size=(96, 72))[:7]]
    scene, _ = trained(cut_out(write_dataset(tmp_path, shots), shots), 200)
    with torch.no_grad():
        coverage = draw(scene.gaussians, scene.frame.camera(shots[2].camera)).coverage[0]
    ball = shots[2].ball
    assert coverage[ball].mean() > 0.9
    assert coverage[~ndimage.binary_dilation(ball, iterations=2)].sum() < 0.01 * ball.sum()
    assert not scene.backdrop.any()


def test_what_fewer_than_three_photos_show_is_removed(stage):
    gaussians = stage.scene.gaussians.map(lambda tensor: torch.nn.Parameter(tensor[:4].cpu().clone()))
    gaussians.opacity_logits.data.fill_(3)
    gaussians.materials.data[:, 0] = torch.arange(4)
    densifier = Densifier(view_count=25, most_gaussians=4)
    for step in range(densifier.interval):
        photo = step % 25
        shows = torch.tensor([True, photo in (0, 9), photo in (0, 9, 24), True])
        in_frame = torch.tensor([photo == 7, True, True, True])
        densifier.observe(shows[:, None] * torch.ones(4, 2), in_frame, photo)
    densifier.act(gaussians, [], densifier.interval - 1, progress=0.5)
    assert set(gaussians.materials[:, 0].tolist()) == {2, 3}


def test_albedo_alone_trains_with_stated_neutral_values(tmp_path, capsys):
    write_dataset(tmp_path, [shoot(camera) for camera in arc(6, 360, size=(64, 48))], ["albedo"], geometry=False)
    scene, losses = trained(tmp_path, 120)
    assert "no roughness maps, so roughness is 0.6" in capsys.readouterr().out
    assert torch.allclose(scene.gaussians.materials[:, 3:], torch.tensor(NEUTRAL[3:]), atol=0.003)
    assert np.mean(losses[-6:]) < 0.7 * np.mean(losses[:6])


def test_moved_gaussians_look_the_same_from_the_moved_camera(stage):
    move = Similarity.of(Rotation.from_rotvec([1, 2, -0.5]).as_matrix(), 3, [1, 0, 2])
    gaussians, camera = stage.scene.gaussians, stage.cameras[0]
    gaussians = type(gaussians)(**gaussians.tensors() | {"colour_rest": 0.2 * torch.randn_like(gaussians.colour_rest)})
    assert psnr(draw(gaussians, camera).colour, draw(gaussians.moved(move), move.camera(camera)).colour) > 55


def test_views_that_do_not_fit_in_memory_train_the_same(orbit_dataset, monkeypatch):
    in_memory = trained(orbit_dataset, 30)[1]
    monkeypatch.setattr(training_set, "KEPT_BYTES", 10**6)
    assert trained(orbit_dataset, 30)[1] == pytest.approx(in_memory, rel=1e-4)


def test_a_full_disk_keeps_the_last_checkpoint(orbit_dataset, tmp_path, monkeypatch, capsys):
    trainer, run = start(orbit_dataset, 10), Run(tmp_path)
    for _ in range(2):
        trainer.step()
        run.save(trainer)
    trainer.step()
    monkeypatch.setattr(Path, "write_bytes", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    run.save_if_possible(trainer)
    assert "Training goes on" in capsys.readouterr().out
    with pytest.raises(GeoidError, match=r"No space left on device.*step-000000001\.ckpt is whole"):
        run.save(trainer)
    assert [file.name for file in checkpoints_of(tmp_path)] == ["step-000000001.ckpt"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    first = Run(tmp_path)
    with pytest.raises(GeoidError, match="Another run"):
        Run(tmp_path)
    first.close()
