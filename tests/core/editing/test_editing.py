from dataclasses import replace

import numpy as np
import pytest
import torch

from geoid_core.editing.look import Box, Edit, Invert, Look, Region, Wedge, read_look, write_look
from geoid_core.errors import GeoidError
from geoid_core.fitting.densify import Densifier
from geoid_core.stage import Stage
from tests.synthetic import BALL, look_at, shoot

FRONT, BACK = look_at([0.6, -2.7, 1.5]), look_at([1.4, 2.4, 1.6])


@pytest.fixture(scope="module")
def ball(stage):
    """One click on the ball, which has the very material of the block beside it."""
    hit = stage.pick(stage.scene.frame.camera(FRONT).position, BALL.numpy() - FRONT.position)
    return Region(point=hit.point, material=hit.material)


def selected(stage, camera, *steps):
    return stage.selection_mask(stage.scene.frame.camera(camera), steps).cpu() > 0.5


def overlap(a, b):
    return float((a & b).sum() / (a | b).sum())


def test_a_click_selects_the_ball_all_round_and_after_densification(stage, ball):
    denser = replace(
        stage.scene, gaussians=stage.scene.gaussians.map(lambda tensor: torch.nn.Parameter(tensor.clone()))
    )
    Densifier(1, 10**6).prune_and_split(
        denser.gaussians, [], torch.rand_like(stage.scene.gaussians.opacity_logits), 10**6
    )
    denser = denser.copy_to(stage.scene.device)
    assert len(denser.gaussians) > len(stage.scene.gaussians)
    for camera in (FRONT, BACK):
        assert min(overlap(selected(s, camera, ball), shoot(camera).ball) for s in (stage, Stage(denser))) > 0.85


def test_rectangles_subtraction_and_inversion(stage, ball):
    corners = (
        FRONT.rays(torch.tensor([[0.0, 0], [0.5, 0], [0.5, 1], [0, 1]])).numpy() @ FRONT.world_from_camera[:3, :3].T
    )
    left = Wedge(eye=FRONT.position.tolist(), corners=corners.tolist())
    truth, on_the_left = shoot(FRONT), torch.arange(160) < 80
    assert overlap(selected(stage, FRONT, left), (truth.depth > 0) & on_the_left) > 0.9
    assert (
        overlap(selected(stage, FRONT, ball, Wedge(**dict(left) | {"mode": "subtract"})), truth.ball & ~on_the_left)
        > 0.8
    )
    assert overlap(selected(stage, FRONT, ball, Invert()), (truth.depth > 0) & ~truth.ball) > 0.9


def test_recolouring_keeps_texture_and_shows_in_the_captured_light(stage, ball):
    camera, inside = stage.scene.frame.camera(BACK), torch.max_pool2d(-shoot(BACK).ball[None].float(), 7, 1, 3)[0] < 0
    before = stage.render(camera)
    after = stage.render(camera, Look(edits=(Edit(selection=(ball,), colour=(0.2, 0.4, 0.8), metallicity=1),)))
    maps = after.gbuffer.maps.cpu()[:, inside]
    assert maps.mean(1).tolist() == pytest.approx([0.2, 0.4, 0.8, 0.3, 1], abs=0.06)
    assert np.corrcoef(maps[2], before.gbuffer.maps.cpu()[0, inside])[0, 1] > 0.9
    red, green, blue = after.rgb.cpu()[:, inside].mean(1)
    assert red < green < blue
    assert (after.rgb - before.rgb).cpu()[:, ~shoot(BACK).ball].abs().mean() < 0.004
    assert torch.equal(stage.render(camera).rgb, before.rgb)


def test_the_file_round_trips(tmp_path, ball):
    look = Look(edits=(Edit(selection=(ball, Invert()), roughness=0.1),)).lit(env_map="sun", rotation=30, up=(0, 1, 0))
    write_look(look, tmp_path / "edits.json")
    assert read_look(tmp_path / "edits.json") == look


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"light": {"rotaton": 3}}', "light.rotaton: Unknown setting"),
        ('{"edits": [{"selection": [], "colour": [255, 0, 0]}]}', "edits.0.colour.0: .* less than or equal to 1"),
        ('{"light": {"rotation": NaN}}', "finite"),
        ('{"format_version": 3, "novel": 1}', "format version 3"),
        ('{"edits": [],}', "not valid JSON"),
    ],
)
def test_mistakes_in_the_file_are_named(tmp_path, text, cause):
    (tmp_path / "edits.json").write_text(text, "utf-8-sig")
    with pytest.raises(GeoidError, match=cause):
        read_look(tmp_path / "edits.json")


def test_a_step_made_while_cropped_takes_nothing_hidden(stage, ball):
    upper = Box(low=(-9, -9, 0.4), high=(9, 9, 9))
    heights = stage.scene.frame.inverse().points(stage.scene.gaussians.means)[:, 2]
    for step in (ball, Invert()):
        whole, cropped = stage.select((step,)), stage.select((step.but(within=upper),))
        assert heights[whole].min() < 0.3 and heights[cropped].min() >= 0.4 and cropped.sum() > 50


def test_an_edit_that_does_nothing_says_so(stage, ball, capsys):
    in_the_air = Edit(selection=(ball.but(point=(0.45, 0, 3)),), colour=(0, 0, 1))
    unlike = Edit(selection=(ball.but(material=(0, 1, 0, 1, 1), tolerance=0.05),), colour=(0, 0, 1))
    look = Look(edits=(Edit(selection=(ball,), roughness=1), in_the_air, unlike))
    assert torch.equal(stage.editor.shown(look).materials[:, :3], stage.scene.gaussians.materials[:, :3])
    assert capsys.readouterr().out.splitlines() == [
        "Edit 2 has a point, (0.45, 0, 3), that is far from any surface.",
        "Edit 3 selects nothing.",
    ]


def test_a_panorama_is_found_from_its_file_and_moves_with_it(tmp_path):
    write_look(Look().lit(env_map=tmp_path / "run/lights/sky.hdr"), tmp_path / "run/edits.json")
    (tmp_path / "run").rename(tmp_path / "moved")
    assert read_look(tmp_path / "moved/edits.json").light.env_map == str(tmp_path / "moved/lights/sky.hdr")
