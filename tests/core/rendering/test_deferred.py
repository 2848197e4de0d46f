from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from geoid_core.editing.look import Look
from geoid_core.optics.emitter import DistantEmitter
from geoid_core.rendering.deferred import DeferredShader, unshadowed_pixels
from geoid_core.rendering.shadows import Shadows
from tests.synthetic import look_at, shoot

CAMERA = look_at([0.5, -2.5, 1.6], size=(64, 48))


@pytest.mark.parametrize("env_map", ["sun", "studio"])
def test_radiance_has_true_gradients(stage, env_map):
    look = Look().lit(env_map=env_map)
    subject, light = stage.editor.subject(look), stage.renderer.lights.light(look.light)
    probes = stage.renderer.transport.lit_probes(look).probes

    def brightness(gaussians, light):
        shader = DeferredShader(gaussians, stage.scene.frame.camera(CAMERA), light, probes.lit_by(light, gaussians))
        gbuffer, radiance = shader.shade()
        return (radiance * gbuffer.coverage).mean()

    free = subject.map(lambda tensor: tensor.clone().requires_grad_())
    sky = light.levels.clone().requires_grad_()
    brightness(free, replace(light, levels=sky)).backward()
    assert all(tensor.grad.isfinite().all() and tensor.grad.any() for tensor in (free.means, free.quats, sky))

    for plane in (0, 3):  # red and roughness
        step = 0.002 * torch.eye(5, device=sky.device)[plane]
        more, less = (brightness(replace(subject, materials=subject.materials + s), light) for s in (step, -step))
        assert float(free.materials.grad[:, plane].sum()) == pytest.approx(float(more - less) / 0.004, rel=0.15)


def test_no_lit_rim_parts_two_shadows(stage):
    """With the sun behind the ball, its near side and the floor before it are both dark."""
    camera = look_at([0.45, -1.6, 2.2], target=(0.45, 0, 0.4), size=(240, 180))
    gbuffer = stage.render(stage.scene.frame.camera(camera)).gbuffer
    towards = stage.scene.frame.rotation @ np.array([0, 0.87, 0.5])
    sun = DistantEmitter(tuple(towards), (1, 1, 1), 0.01)
    shares = unshadowed_pixels(Shadows(stage.scene.gaussians), gbuffer)(sun, sun.incident(gbuffer.positions)).cpu()
    ball = shoot(camera).ball.numpy()
    outline = ndimage.binary_dilation(ball, iterations=2) & ~ndimage.binary_erosion(ball, iterations=2)
    outline[:124] = False  # all but its lower arc
    assert outline.sum() > 50 and shares[outline].mean() < 0.03
