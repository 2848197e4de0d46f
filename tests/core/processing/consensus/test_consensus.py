from dataclasses import replace

import torch

from geoid_core.maths.materials import from_additive, to_additive
from geoid_core.processing.consensus import fusion
from geoid_core.processing.consensus.dense import Observation, Opinion, dense_consensus
from geoid_core.processing.consensus.voxels import voxel_consensus
from tests.synthetic import psnr


def test_voxels_outvote_wrong_views_and_respect_occlusion(shots):
    maps = [1 - shot.maps if view in (2, 5) else shot.maps for view, shot in enumerate(shots)]
    arguments = [shot.camera for shot in shots], [shot.geometry for shot in shots], maps
    errors = {}
    for name, options in {"paper": (), "mean": ("mean", False)}.items():
        targets = voxel_consensus(*arguments, *options).targets(shots[2].camera, shots[2].geometry)
        errors[name] = ((targets.maps - shots[2].maps).abs() * targets.weight).sum() / targets.weight.sum()
        assert targets.weight[0, shots[2].depth == 0].count_nonzero() < 0.02 * targets.weight[0].count_nonzero()
        assert (targets.weight[0, shots[2].depth > 0] > 0).float().mean() > 0.2
    assert 3 * errors["paper"] < errors["mean"]


def consensus(own, others):
    return dense_consensus(own, list(map(Opinion.of, others)))


def fused(own, others, photo):
    change = fusion.correct(own.maps, consensus(own, others), photo).change
    return from_additive(to_additive(own.maps) + change)


def test_fusion_removes_a_stain_and_keeps_the_texture(shots):
    views = [Observation(shot.camera, shot.geometry, shot.photo, shot.maps) for shot in shots]
    truth, stained = shots[3], shots[3].maps.clone()
    stained[:4, truth.ball] *= 0.6
    result = fused(views.pop(3)._replace(maps=stained), views, truth.photo)
    assert (
        psnr(result[:, truth.ball], truth.maps[:, truth.ball])
        > psnr(stained[:, truth.ball], truth.maps[:, truth.ball]) + 10
    )
    assert psnr(result[:, ~truth.ball], truth.maps[:, ~truth.ball]) > 38


def test_without_geometry_the_prediction_is_left_alone(shots):
    views = [Observation(shot.camera, shot.geometry, shot.photo, 1 - shot.maps) for shot in shots]
    unsure = replace(shots[0].geometry, depth=torch.zeros(180, 240), confidence=torch.zeros(180, 240))
    own = Observation(shots[0].camera, unsure, shots[0].photo, shots[0].maps)
    assert torch.allclose(fused(own, views[1:], shots[0].photo), own.maps, atol=1e-5)


def test_a_plain_background_takes_no_colour_from_an_object_whose_depth_spills_over_it(shots):
    own, *others = (Observation(shot.camera, shot.geometry, shot.photo, shot.maps) for shot in shots)
    spilled = shots[0].ball
    own = own._replace(photo=torch.where(spilled, 1.0, own.photo), maps=torch.where(spilled, 0.9, own.maps))
    assert (consensus(own, others).maps[:3, spilled] - 0.9).abs().median() < 0.02
