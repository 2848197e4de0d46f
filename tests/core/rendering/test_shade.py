import math

import mitsuba as mi
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from geoid_core.imaging import resize
from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear
from geoid_core.maths.materials import Materials
from geoid_core.maths.panorama import texel_directions, texel_solid_angles
from geoid_core.optics.bsdf import Bsdf
from geoid_core.optics.light import Light
from geoid_core.optics.presets import preset
from geoid_core.rendering.shade import shade as shade_bsdf
from tests.synthetic import psnr

CPU, SIDE = torch.device("cpu"), 48
ALBEDO = (0.8, 0.45, 0.2)


def sphere(side):
    """Normals of a unit sphere seen from far along +X, with +Z up, and where it is."""
    y, z = torch.meshgrid(
        (torch.arange(side) + 0.5) / side * 2 - 1, 1 - (torch.arange(side) + 0.5) / side * 2, indexing="xy"
    )
    return torch.stack([(1 - y * y - z * z).clamp(min=0).sqrt(), y, z]), y * y + z * z


def shade(materials, normals, to_eye, light):
    albedo, roughness, metallicity = Materials.unpack(materials)
    return shade_bsdf(Bsdf(roughness[0], normals, to_eye), normals, light).radiance(srgb_to_linear(albedo), metallicity)


def shade_sphere(light, albedo, roughness, metallicity, side=SIDE):
    normals = F.normalize(sphere(side)[0], dim=0)
    material = torch.cat([linear_to_srgb(torch.tensor(albedo)), torch.tensor([roughness, metallicity])])
    return shade(
        material[:, None, None].expand(-1, side, side),
        normals,
        torch.eye(3)[0, :, None, None].expand_as(normals),
        light,
    )


@pytest.fixture(scope="module", params=["studio", "sun"])
def environment(request):
    radiance = preset(request.param).roll(130, 2)
    return radiance, Light.from_map(radiance, CPU)


@pytest.mark.parametrize("metallicity", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("roughness", [0.15, 0.35, 0.6, 0.9])
def test_spheres_match_mitsuba(environment, roughness, metallicity):
    radiance, light = environment
    mi.set_variant("scalar_rgb")
    transform = mi.ScalarTransform4f
    material = {"base_color": {"type": "rgb", "value": ALBEDO}, "roughness": roughness, "metallic": metallicity}
    scene = {
        "type": "scene",
        "integrator": {"type": "direct"},
        "sensor": {
            "type": "orthographic",
            "to_world": transform().look_at([5, 0, 0], [0, 0, 0], [0, 0, 1]),
            "sampler": {"type": "multijitter", "sample_count": 400},
            "film": {"type": "hdrfilm", "width": SIDE, "height": SIDE, "rfilter": {"type": "box"}},
        },
        # Mitsuba's maps have +Y at the top and +Z at the centre.
        "sky": {
            "type": "envmap",
            "bitmap": mi.Bitmap(radiance.permute(1, 2, 0).contiguous().numpy()),
            "to_world": transform([[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]),
        },
        "ball": {"type": "sphere", "bsdf": {"type": "principled", **material}},
    }
    truth = torch.tensor(np.array(mi.render(mi.load_dict(scene)))).permute(2, 0, 1)
    ours = F.avg_pool2d(shade_sphere(light, ALBEDO, roughness, metallicity, 4 * SIDE), 4)
    inside, gain = sphere(SIDE)[1] < 0.92, 2 ** light.auto_exposure()
    assert psnr(linear_to_srgb(gain * ours)[:, inside], linear_to_srgb(gain * truth)[:, inside]) > 30


@pytest.mark.parametrize("roughness", [0.0, 0.3, 0.7, 1.0])
def test_white_furnace(roughness):
    light = Light.from_map(torch.ones(3, 32, 64), CPU)
    assert torch.allclose(shade_sphere(light, (1.0,) * 3, roughness, 0), torch.tensor(1.0), atol=0.005)
    # A metal loses the light that would scatter more than once, as in glTF, and gains none.
    metal = shade_sphere(light, (1.0,) * 3, roughness, 1)
    assert metal.max() < 1.01 and metal.min() > (0.97 if roughness == 0 else 0.29)


def test_light_comes_from_where_the_backdrop_shows_it():
    labelled = torch.zeros(3, 64, 128)
    labelled[0, 24:40, 56:72] = labelled[1, 24:40, 88:104] = labelled[2, :10] = 1
    axes = torch.tensor([[1.0, 0, 0], [0, -1, 0], [0, 0, 1]]).T
    quarter_turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    for turn in (np.eye(3), quarter_turn):
        light, towards = Light.from_map(labelled, CPU).turned(turn), torch.tensor(turn.T).float() @ axes
        assert torch.allclose(light.backdrop(towards), torch.eye(3))
        for metallicity in (0, 1):
            material = torch.tensor([1, 1, 1, 0.3, metallicity])[:, None].expand(5, 3)
            assert shade(material, towards, towards, light).argmax(0).tolist() == [0, 1, 2]


def test_a_hard_sun_is_taken_out_with_all_its_energy():
    radiance = torch.full((3, 512, 1024), 0.2)
    radiance[:, 150, 300] = 60_000
    light = Light.from_map(radiance, CPU)
    (sun,) = light.suns
    assert torch.tensor(sun.direction).float() @ texel_directions((1024, 512))[150, 300] > math.cos(0.005)
    assert float(sun.strength[0]) == pytest.approx(60_000 * float(texel_solid_angles((1024, 512))[150, 0]), rel=0.02)
    assert light.levels.max() < 0.21


def test_exposure_follows_the_map():
    bright, dim = (Light.from_map(resize(preset("sun"), (256, 128)) * gain, CPU) for gain in (128, 1 / 128))
    assert dim.auto_exposure() - bright.auto_exposure() == pytest.approx(14, abs=0.01)
