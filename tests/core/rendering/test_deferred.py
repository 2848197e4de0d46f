from dataclasses import replace

import pytest
import torch

from geoid_core.editing.look import Look
from geoid_core.rendering.deferred import DeferredShader
from tests.synthetic import look_at

CAMERA = look_at([0.5, -2.5, 1.6], size=(64, 48))


@pytest.mark.parametrize("env_map", ["sun", "studio"])
def test_radiance_has_true_gradients(stage, env_map):
    look = Look().lit(env_map=env_map)
    subject, light = stage.editor.subject(look), stage.renderer.light(look.light)
    probes = stage.renderer.lit_probes(look).probes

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
