import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from geoid_core import imaging
from geoid_core.editing.look import Box, Crop, Edit, Invert, Look
from geoid_core.maths.rotations import quat_from_z_axis
from geoid_core.maths.sphere import sphere_directions
from geoid_core.scene.frame import ModelFrame
from geoid_core.splat.gaussians import Gaussians
from geoid_core.stage import Stage
from tests.synthetic import BALL, RADIUS, arc, look_at, psnr, shoot

ABOVE = look_at([0.5, -1.5, 3.2])
SUN = Look().lit(env_map="sun", sun_elevation=35)


def picture(stage, look, camera=ABOVE):
    return stage.render(camera, look).rgb.cpu()


def test_the_ball_casts_its_shadow_away_from_the_sun_and_it_is_not_black(stage):
    truth = shoot(ABOVE)
    points, floor = ABOVE.world_points(truth.depth).float(), (truth.normals[2] == 1) & (truth.maps[3] > 0.7)
    for rotation, side in ((90, -1), (-90, 1)):
        look, to_sun = SUN.lit(rotation=rotation, auto_exposure=False), torch.tensor([0, side * 0.819, 0.574])
        miss = torch.linalg.cross(BALL - points, to_sun.expand_as(points)).norm(dim=-1) / RADIUS
        ratio = (picture(stage, look) / picture(stage, look.lit(shadows=False))).mean(0)
        assert 0.25 < ratio[floor & (miss < 0.7) & (side * points[..., 1] < -0.4)].mean() < 0.6
        assert ratio[floor & (points[..., 0] > 1.3)].mean() == pytest.approx(1, abs=0.04)


def test_a_red_ball_tints_the_floor_beside_it(stage):
    truth, look = shoot(ABOVE), Look().lit(env_map="overcast", auto_exposure=False)
    beside = (truth.maps[3] > 0.7) & (truth.depth > 0) & ((ABOVE.world_points(truth.depth) - BALL).norm(dim=-1) < 0.6)
    red, green, _ = (picture(stage, look) / picture(stage, look.lit(shadows=False)))[:, beside].mean(1)
    assert green + 0.02 < red < 0.98


def test_nothing_of_the_old_light_remains_in_the_dark(stage, tmp_path):
    cv2.imwrite(str(tmp_path / "dark.hdr"), np.zeros((16, 32, 3), np.float32))
    assert not picture(stage, Look().lit(env_map=str(tmp_path / "dark.hdr"))).any()


def test_a_corrected_up_turns_the_light(stage):
    floor = shoot(ABOVE).normals[2] == 1
    assert picture(stage, SUN.lit(up=(0, 0, -1)))[:, floor].mean() < 0.6 * picture(stage, SUN)[:, floor].mean()
    assert psnr(picture(stage, SUN.lit(up=(0, 0, 5))), picture(stage, SUN)) > 60


def shell(radius, count=6000):
    """Grey discs on a sphere round the origin."""
    normals = sphere_directions(count)
    radii, grey = torch.full((count, 2), float(np.log(3 * radius / count**0.5))), torch.full((count, 3), 0.7)
    material = torch.tensor([0.7, 0.7, 0.7, 0.8, 0]).repeat(count, 1)
    return Gaussians(
        radius * normals,
        quat_from_z_axis(normals),
        radii,
        torch.full((count,), 4.0),
        grey,
        torch.zeros(count, 8, 3),
        material,
    )


@pytest.mark.slow
def test_a_closed_room_comes_out_lit(stage):
    cameras = [look_at([0.1, 0, 0], target.tolist(), size=(96, 96), fx=40.0, fy=40.0) for target in shell(1, 14).means]
    stage = Stage(
        replace(stage.scene, gaussians=shell(1), cameras=cameras, frame=ModelFrame(np.eye(4))).copy_to(
            stage.scene.device
        )
    )
    gbuffer, rgb = stage.render(cameras[9], SUN.lit(backdrop="black"))
    assert gbuffer.coverage.min() > 0.9 and rgb.mean() > 0.3


def test_far_background_neither_blocks_nor_takes_the_light(stage):
    far = shell(30).tensors()
    both = Gaussians(
        **{name: torch.cat([near.cpu(), far[name]]) for name, near in stage.scene.gaussians.tensors().items()}
    )
    camera = arc(1)[0]
    enclosed = Stage(replace(stage.scene, gaussians=both).copy_to(stage.scene.device))
    assert psnr(picture(enclosed, SUN, camera), picture(stage, SUN, camera)) > 33


def test_photographs_follow_the_lens(stage):
    camera = replace(ABOVE, distortion=(0.25, 0, 0, 0, 0))
    truth, albedo = shoot(camera), stage.photograph(stage.scene.frame.camera(camera), channel="albedo").cpu()
    assert psnr(albedo[:, truth.depth > 0], truth.maps[:3, truth.depth > 0]) > 21


def test_a_snapshot_is_freed_without_the_garbage_collector(stage):
    snapshot = Stage(stage.scene)
    snapshot.render(stage.cameras[0], Look(edits=(Edit(selection=(Invert(),), roughness=1),)))
    alive = weakref.ref(snapshot)
    del snapshot
    assert alive() is None


@pytest.mark.parametrize("look", [Look(), SUN, SUN.lit(backdrop="captured")])
def test_strips_leave_no_seams(stage, monkeypatch, look):
    def both():
        return torch.stack([stage.photograph(ABOVE, look), stage.render(ABOVE, look).rgb])

    whole = both()
    monkeypatch.setattr(imaging, "STRIP_PIXELS", 160 * 25)
    assert psnr(both(), whole) > 50


def test_an_overwritten_panorama_bounces_its_new_light(stage, tmp_path):
    look = Look().lit(env_map=str(tmp_path / "sky.hdr"))
    for blue_green_red in ((0, 0, 1), (1, 0, 0)):
        cv2.imwrite(str(tmp_path / "sky.hdr"), np.full((16, 32, 3), blue_green_red, np.float32))
        red, _, blue = picture(stage, look)
    assert blue.mean() > 0.3 and not red.any()


@pytest.mark.parametrize("look", [Look(), SUN])
@pytest.mark.parametrize("reach", [0.45, 0.1, 0.03, 0.001])
def test_a_crop_of_any_size_shows_what_is_in_it_before_its_background(stage, look, reach):
    top = BALL + torch.tensor([0, 0, RADIUS])
    crop = Crop(box=Box(low=(top - reach).tolist(), high=(top + reach).tolist()), background=(0, 1, 0))
    is_background = (picture(stage, look.but(crop=crop)) - torch.eye(3)[1, :, None, None]).abs().amax(0) < 0.05
    assert is_background[~shoot(ABOVE).ball].float().mean() > 0.98
    assert reach < 0.45 or not is_background[shoot(ABOVE).ball].float().mean() > 0.1
