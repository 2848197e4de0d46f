import math
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch

import geoid_core as geoid
from geoid_core.dataset.reader import read_dataset
from geoid_core.fitting.training_set import TrainingSet, TrainingViews
from geoid_core.imaging import box_max
from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear
from geoid_core.refining import refiner
from geoid_core.refining.least_squares import LeastSquares
from geoid_core.refining.verdict import tell_of_the_light
from geoid_core.splat.gbuffer import draw
from tests.synthetic import BALL, SUN, arc, in_sunlight, look_at, psnr, reaches, shoot, write_dataset

pytestmark = pytest.mark.slow
CAMERA = look_at([0.4, -2.0, 2.6])
TRUTH = shoot(CAMERA)
BALL_BOX = geoid.InBox(low=(0, -0.5, 0.03), high=(0.9, 0.5, 0.9))
INSIDE_THE_BALL = box_max((~TRUTH.ball)[None].float(), 3)[0] == 0


def refined_anew(stage, shots, folder):
    """The same Gaussians, against other photos."""
    source = TrainingSet.of_scene(stage.scene, read_dataset(write_dataset(folder, shots)), 160, 0.1)
    return geoid.Stage(refiner.refine(stage.scene, TrainingViews(source))), source


def test_the_sun_is_found(sunlit):
    sun = max(sunlit.renderer.lights.estimate.emitters, key=lambda emitter: emitter.strength)
    assert sun.direction @ sunlit.scene.frame.rotation @ SUN.numpy() > math.cos(math.radians(4))


def test_the_old_shadows_leave_the_albedo_and_the_pattern_stays(sunlit):
    floor = (TRUTH.normals[2] == 1) & (TRUTH.maps[3] > 0.7) & (TRUTH.depth > 0)
    lit = reaches(CAMERA.world_points(TRUTH.depth).float(), SUN)

    def depth_of_the_shadows(stage):
        ratio = (stage.photograph(CAMERA, channel="albedo").cpu() / TRUTH.maps[:3]).mean(0)
        return float(1 - ratio[floor & ~lit].mean() / ratio[floor & lit].mean())

    assert depth_of_the_shadows(geoid.Stage(sunlit.scene.unrefined())) > 0.25
    assert abs(depth_of_the_shadows(sunlit)) < 0.08
    assert np.corrcoef(sunlit.photograph(CAMERA, channel="albedo").cpu()[0, floor], TRUTH.maps[0, floor])[0, 1] > 0.8


def test_the_estimated_light_gives_the_photos_back_from_a_reopened_run(sunlit):
    drawn = geoid.Stage.open(sunlit.folder).photograph(CAMERA, geoid.Look().lit(env_map="estimated")).cpu()
    assert psnr(drawn[:, TRUTH.depth > 0], in_sunlight(TRUTH).photo[:, TRUTH.depth > 0]) > 23


def test_edits_show_under_the_captured_light_in_the_colour_that_was_asked_for(sunlit):
    def ball(**changes):
        picture = sunlit.photograph(CAMERA, geoid.Look().edited(BALL_BOX, **changes)).cpu()
        assert psnr(picture[:, :, :60], sunlit.photograph(CAMERA).cpu()[:, :, :60]) > 50
        return picture[:, INSIDE_THE_BALL]

    red, green, blue = srgb_to_linear(ball(colour=(0.2, 0.7, 0.2), texture=0)).mean(1)
    assert green > 5 * red and green > 5 * blue
    assert psnr(ball(roughness=0.15, metallicity=1), ball(roughness=0.9)) < 25


def test_true_maps_are_left_nearly_alone(sunlit, tmp_path):
    shots = [replace(in_sunlight(shot), maps=shot.maps) for shot in map(shoot, arc(20, 360))]
    refined = geoid.train(write_dataset(tmp_path, shots), tmp_path / "run", 600, most_gaussians=9000)
    before, after = (
        geoid.Stage(each).photograph(CAMERA, channel="albedo") for each in (refined.scene.unrefined(), refined.scene)
    )
    assert psnr(before, after) > 33


def a_moving_torch(shot):
    return 0.05 + 2 * torch.nn.functional.interpolate(torch.rand(1, 1, 4, 5) ** 2, shot.depth.shape, mode="bilinear")[0]


def pools_of_light(shot):
    """They stay where they are, but no sky, sun or lamp gives them."""
    return 0.3 * (1.6 * (6 * shot.camera.world_points(shot.depth).float().sum(-1)).sin()).exp()


@pytest.mark.parametrize("light", [a_moving_torch, pools_of_light])
def test_a_light_that_cannot_be_explained_leaves_the_maps_and_says_so(sunlit, tmp_path, capsys, light):
    def lit(shot):
        return replace(shot, photo=linear_to_srgb(srgb_to_linear(shot.maps[:3]) * light(shot)))

    stage, source = refined_anew(sunlit, [lit(shoot(camera)) for camera in arc(20, 360)], tmp_path)
    tell_of_the_light(stage, source)
    assert "stay near the maps" in capsys.readouterr().out
    assert (stage.scene.gaussians.materials - stage.scene.refinement.mapped_materials).abs().mean() < 0.02


def test_an_interrupted_refinement_loses_no_training_and_is_taken_up_again(released, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(refiner, "pick_points", lambda *_: signal.raise_signal(signal.SIGINT) or BALL[None])
        geoid.train(released / "dataset", released / "run", 203)
    trained = geoid.Stage.open(released / "run").scene
    assert trained.refinement is None
    maps = shutil.copytree(released / "dataset", released / "before")
    refined = geoid.train(released / "dataset", released / "run").scene
    assert torch.equal(refined.refinement.mapped_materials, trained.gaussians.materials)
    assert all(
        file.read_bytes() == (released / "dataset" / file.relative_to(maps)).read_bytes()
        for file in maps.rglob("*.png")
    )


def test_least_squares_recovers_what_was_drawn(stage):
    gaussians, cameras = stage.scene.gaussians, stage.cameras[::3]
    solver = LeastSquares(gaussians, planes=3)
    for camera in cameras:
        gbuffer = draw(gaussians, camera, gaussians.colours)
        solver.add(camera, gbuffer.colour, torch.ones_like(gbuffer.coverage))
    for _ in range(10):
        solver.step()
    assert psnr(*(draw(gaussians, cameras[0], values).colour for values in (solver.values, gaussians.colours))) > 36
