"""Selecting whole objects, and removing, isolating and moving them."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import geoid_core as geoid
from geoid_core.editing.clouds import cloud_of
from geoid_core.editing.history import History
from geoid_core.editing.picking import visible_in
from geoid_core.fitting.densify import Densifier
from geoid_core.imaging import box_max
from geoid_core.objects import segmenter
from tests import discs
from tests.synthetic import BALL, look_at, psnr, shoot

FRONT, BACK, ABOVE = look_at([0.6, -2.7, 1.5]), look_at([1.4, 2.4, 1.6]), look_at([0.5, -1.5, 3.2])
THE_BALL = geoid.InBox(low=(0, -0.5, 0.03), high=(0.95, 0.5, 0.9))
SUN = geoid.Look().lit(env_map="sun", rotation=-90)


def overlap(stage, camera, step, truth):
    mask = stage.selection_mask(camera, (step,)).cpu() > 0.5
    return float((mask & truth).sum() / (mask | truth).sum())


def pixel_of(point, camera):
    return (camera.project(torch.as_tensor(point).float())[0] * torch.tensor(camera.size)).tolist()


@pytest.mark.slow
def test_sam_takes_the_ball_all_round_from_one_click(stage, sam_weights):
    step = geoid.select_object(stage, FRONT, pixel_of(BALL, FRONT))
    assert min(overlap(stage, camera, step, shoot(camera).ball) for camera in (FRONT, BACK, ABOVE)) > 0.87


def test_without_the_weights_only_that_tool_fails(stage, monkeypatch, tmp_path):
    monkeypatch.setenv("GEOID_SAM_WEIGHTS", str(tmp_path / "gone"))
    segmenter.load_sam.cache_clear()
    with pytest.raises(geoid.GeoidError, match="could not be loaded"):
        geoid.select_object(stage, FRONT, (80, 60))


def test_a_cloud_is_saved_as_data_and_survives_more_training(stage, tmp_path):
    chosen = stage.select((THE_BALL,))
    geoid.write_look(
        geoid.Look().edited(cloud_of(chosen, stage.scene.gaussians.means, stage.scene.frame)), tmp_path / "a"
    )
    (cloud,) = geoid.read_look(tmp_path / "a").edits[0].selection
    assert torch.equal(stage.select((cloud,)), chosen)
    denser = stage.scene.gaussians.map(lambda tensor: torch.nn.Parameter(tensor.clone()))
    Densifier(1, 10**6).prune_and_split(denser, [], torch.rand_like(denser.opacity_logits), 10**6)
    later = geoid.Stage(replace(stage.scene, gaussians=denser).copy_to(stage.scene.device))
    assert overlap(later, BACK, cloud, shoot(BACK).ball) > 0.87


def test_a_rectangle_can_take_only_what_is_visible(stage):
    step = visible_in(stage.scene, stage.editor.edited(geoid.Look()), stage.scene.frame.camera(FRONT), (0, 0), (1, 1))
    assert overlap(stage, FRONT, step, shoot(FRONT).depth > 0) > 0.9
    assert stage.selection_mask(BACK, (step,)).cpu()[shoot(BACK).ball].mean() < 0.5


def test_the_subject_is_the_ball_and_the_block(stage):
    for camera in (FRONT, BACK):
        truth = shoot(camera)
        assert overlap(stage, camera, geoid.Subject(), (truth.depth > 0) & (truth.maps[3] < 0.5)) > 0.88


def test_a_removed_ball_takes_its_shadow_along_and_leaves_no_hole(stage):
    gone = SUN.edited(THE_BALL, remove=True)
    gbuffer, rgb = stage.render(ABOVE, gone)
    x, y = map(int, pixel_of([0.45, -0.6, 0], ABOVE))
    unshadowed = stage.render(ABOVE, gone.lit(shadows=False)).rgb[0, y, x]
    assert stage.render(ABOVE, SUN).rgb[0, y, x] < 0.7 * unshadowed and rgb[0, y, x] > 0.9 * unshadowed
    assert gbuffer.coverage[0].cpu()[shoot(ABOVE).ball].mean() > 0.9
    assert stage.pick_pixel(ABOVE, *pixel_of(BALL, ABOVE), gone).point[2] == pytest.approx(0, abs=0.05)
    assert (
        psnr(stage.photograph(ABOVE, gone.but(edits=[gone.edits[0].but(enabled=False)])), stage.photograph(ABOVE, SUN))
        > 80
    )


def test_a_moved_ball_is_picked_where_it_is_and_selected_as_it_was(stage):
    moved = geoid.Look().edited(THE_BALL, move=geoid.Move(by=(0.3, -1, 0), turn=(0, 0, 90)))
    hit = stage.pick_ray((0.75, -1, 3), (0, 0, -1), moved)
    assert hit.point == pytest.approx((0.75, -1, 0.8), abs=0.05)
    assert overlap(stage, FRONT, hit.region(), shoot(FRONT).ball) > 0.85


def test_a_turn_is_anticlockwise_about_its_point(stage):
    turned = geoid.Look().edited(THE_BALL, move=geoid.Move(turn=(0, 0, 90), about=(0, 0, 0)))
    assert stage.pick_ray((0, 0.45, 3), (0, 0, -1), turned).point[2] == pytest.approx(0.8, abs=0.05)


def test_a_flat_colour_keeps_as_much_texture_as_asked(stage):
    inside = box_max((~shoot(FRONT).ball)[None].float(), 4)[0] == 0
    flat, half, whole = (
        stage.photograph(FRONT, geoid.Look().edited(THE_BALL, colour=(0.6, 0.5, 0.2), texture=share), "albedo")[
            0
        ].cpu()[inside]
        for share in (0, 0.5, 1)
    )
    assert flat.mean() == pytest.approx(0.6, abs=0.01) and flat.std() < 0.2 * whole.std()
    assert half.std() == pytest.approx(float(whole.std()) / 2, rel=0.2)


def test_renaming_and_deleting_can_be_undone(tmp_path):
    history = History(tmp_path / "edits.json")
    first, second = (geoid.Edit(selection=(THE_BALL,), roughness=value) for value in (0, 1))
    history.add(first)
    history.add(second)
    history.replace(0, first.but(name="Polish"))
    history.replace(0, None)
    assert geoid.read_look(tmp_path / "edits.json").edits == (second,)
    history.undo()
    assert [edit.name for edit in history.look.edits] == ["Polish", ""]
    history.undo()
    assert history.look.edits == (first, second)


@pytest.mark.parametrize("keeps_the_rest", [False, True])
def test_a_removed_object_leaves_no_stump_on_the_floor(keeps_the_rest):
    stump = discs.sheet([0, 0, 0.004], [0.05, 0, 0], [0, 0.05, 0])
    stump.materials[:, :3] = 0.1
    floor = discs.FLOOR.where(discs.FLOOR.means[:, :2].abs().amax(1) > 0.05)
    stage = discs.stage_of(floor, stump, discs.ball([0, 0, 0.11], 0.1))
    look = geoid.Look().edited(geoid.InBox(low=(-0.2, -0.2, 0.007), high=(0.2, 0.2, 0.3)), remove=True)
    if keeps_the_rest:
        look = look.edited(geoid.InBox(low=(-9, -9, -9), high=(9, 9, 9)), keep_only=True)
    assert stage.photograph(look_at([0, -0.1, 0.8], (0, 0, 0)), look, "albedo").min() > 0.65


def test_a_click_on_an_outline_lands_on_one_surface_or_the_other():
    stage = discs.stage_of(discs.FLOOR, discs.sheet([0, 0, 0.3], [0.1, 0, 0], [0, 0.1, 0]))
    heights = [stage.pick_ray([x, 0, 1], [0, 0, -1]).point[2] for x in np.linspace(0.09, 0.14, 21)]
    assert set(np.round(heights, 2)) == {0, 0.3}
