"""Each kind of lamp against Mitsuba's path tracing of a ball on a floor, with soft shadows and bounced light."""

import math

import mitsuba as mi
import numpy as np
import pytest
import torch

import geoid_core as geoid
from geoid_core.maths.colour import linear_to_srgb, pbr_neutral, srgb_to_linear
from tests import discs
from tests.synthetic import look_at, psnr

CENTRE, RADIUS, PLACE = [0, 0, 0.15], 0.15, [0.45, 0.25, 0.65]
CAMERA = look_at([0.15, -0.8, 0.6], (-0.1, 0, 0.05), size=(96, 72))
DARK = geoid.Look().lit(env_map="none")


@pytest.fixture(scope="module")
def stage():
    return discs.stage_of(discs.FLOOR, discs.ball(CENTRE, RADIUS))


def path_traced(lamp):
    mi.set_variant("scalar_rgb")
    transform = mi.ScalarTransform4f
    aimed = transform().look_at(PLACE, [0, 0, 0], [0, 0, 1])

    def glowing(area):
        return {"emitter": {"type": "area", "radiance": {"type": "rgb", "value": lamp.intensity / area}}}

    strength = {"type": "rgb", "value": lamp.intensity}
    emitter = {
        "point": lambda: {
            "type": "sphere",
            "center": PLACE,
            "radius": lamp.size / 2,
            **glowing(math.pi * lamp.size**2 / 4),
        },
        "spot": lambda: {
            "type": "spot",
            "to_world": aimed,
            "intensity": strength,
            "cutoff_angle": 25,
            "beam_width": 18.75,
        },
        "rectangle": lambda: {"type": "rectangle", "to_world": aimed.scale(lamp.size / 2), **glowing(lamp.size**2)},
        "sun": lambda: {"type": "directional", "direction": [-x for x in PLACE], "irradiance": strength},
    }[lamp.kind]()
    albedo = float(srgb_to_linear(torch.tensor(discs.MATERIAL[0])))
    bsdf = {"type": "principled", "base_color": {"type": "rgb", "value": albedo}, "roughness": discs.MATERIAL[3]}
    scene = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": 4},
        "sensor": {
            "type": "perspective",
            "fov": math.degrees(2 * math.atan(CAMERA.cx / CAMERA.fx)),
            "to_world": transform(CAMERA.world_from_camera @ np.diag([-1, -1, 1, 1])),
            "sampler": {"type": "multijitter", "sample_count": 144},
            "film": {"type": "hdrfilm", "width": CAMERA.width, "height": CAMERA.height, "rfilter": {"type": "box"}},
        },
        "lamp": emitter,
        "ball": {"type": "sphere", "center": CENTRE, "radius": RADIUS, "bsdf": bsdf},
        "floor": {"type": "rectangle", "bsdf": bsdf},
    }
    return linear_to_srgb(torch.tensor(np.array(mi.render(mi.load_dict(scene)))).permute(2, 0, 1))


@pytest.mark.parametrize(
    ("kind", "size"), [("point", 0.01), ("point", 0.2), ("spot", 0), ("rectangle", 0.3), ("sun", 0)]
)
def test_lamps_match_mitsuba(stage, kind, size):
    lamp = geoid.Lamp(kind=kind, position=PLACE, size=size, intensity=2.5)
    truth, look = path_traced(lamp)[:, 14:], DARK.lit(lamps=[lamp])
    lit, unshadowed = (stage.photograph(CAMERA, look.lit(shadows=on)).cpu()[:, 14:] for on in (True, False))
    # What is left lies along the outlines, which untrained discs draw a little wide.
    assert psnr(lit, truth) > max(26, psnr(unshadowed, truth) + 6)
    # Mitsuba's diffuse term is Burley's and ours is glTF's. They differ by a few per cent.
    assert (lit - truth).abs().median() < 0.025


def test_lamps_add_to_an_environment_and_to_the_captured_light(stage):
    def radiance(look):
        return stage.photograph(CAMERA, look.lit(auto_exposure=False), linear=True)[:, 20:]

    lamps = [geoid.Lamp(position=PLACE, temperature=3000)]
    alone = radiance(DARK.lit(lamps=lamps))
    for look in (geoid.Look(), geoid.Look().lit(env_map="overcast")):
        assert (radiance(look.lit(lamps=lamps)) - radiance(look) - alone).abs().mean() < 0.03 * alone.mean()
    assert not radiance(DARK.lit(lamps=[lamps[0].but(enabled=False)])).any()


def test_white_balance_undoes_a_lamps_temperature(stage):
    look = DARK.lit(lamps=[geoid.Lamp(position=PLACE, temperature=3200)], shadows=False)
    warm, balanced = (
        stage.photograph(CAMERA, each, linear=True).mean((1, 2)) for each in (look, look.lit(white_balance=3200))
    )
    assert warm[0] > 3 * warm[2] and balanced.max() < 1.001 * balanced.min()


def test_the_three_point_preset_follows_the_camera_with_its_key_on_the_left(stage):
    look = stage.three_point(DARK).edited(geoid.InBox(low=(-1, -1, 0.01), high=(1, 1, 1)), keep_only=True)
    front, back = (stage.photograph(stage.cameras[index], look) for index in (0, 6))
    assert psnr(front, back) > 30 and front[..., :80].mean() > 1.15 * front[..., 80:].mean()


def test_pbr_neutral_shows_base_colours_true_and_never_clips():
    base = 0.08 + 0.68 * torch.rand(3, 100)
    assert torch.allclose(pbr_neutral(base + 0.04), base, atol=1e-6)
    assert pbr_neutral(torch.tensor([2.0, 1, 0.5])).tolist() == pytest.approx([0.96, 0.5341, 0.3211], abs=1e-3)
