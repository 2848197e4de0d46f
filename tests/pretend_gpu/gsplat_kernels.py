"""Stands in for gsplat's compiled module, so that gsplat's own Python runs for real.

Projection is gsplat's torch reference, and blending is our CPU kernel.
"""

from functools import wraps
from types import SimpleNamespace

import torch
from gsplat.cuda import _torch_impl as reference

from geoid_core.splat.cpu.composite import Composite
from tests.pretend_gpu.tensors import on_gpu, put_on_gpu, without_pretence

CHANNEL_COUNTS = 1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33
"""Those that the real kernels are compiled for."""

_C = SimpleNamespace(CameraModelType=None, PINHOLE=0)


def kernel(function):
    """Checks its inputs as the real one does. Gradients carry no mark, so only forward kernels check the device."""

    @wraps(function)
    def run(*arguments):
        for tensor in filter(torch.is_tensor, arguments):
            assert function.__name__.endswith("bwd") or on_gpu(tensor), "must be a CUDA tensor"
            assert tensor.is_contiguous() and tensor.dtype in (torch.float32, torch.int32, torch.int64)
        with without_pretence():
            return put_on_gpu(function(*(x.detach().clone() if torch.is_tensor(x) else x for x in arguments)))

    setattr(_C, function.__name__, run)


def _project(means, quats, scales, *camera):
    covariances, _ = reference._quat_scale_to_covar_preci(quats, scales, compute_preci=False)
    return reference._fully_fused_projection(means, covariances, *camera)[:4]


def _blend(centres, conics, features, opacities, size, order, absgrad):
    assert features.shape[-1] in CHANNEL_COUNTS and all(type(side) is int for side in size)
    ellipses = torch.cat([centres[0], conics[0]], 1)
    image = Composite.apply(ellipses, opacities[0], features[0], order.long(), size, absgrad).permute(1, 2, 0)[None]
    return image[..., :-1].contiguous(), image[..., -1:].contiguous()


@kernel
def fully_fused_projection_fwd(means, covariances, quats, scales, views, lenses, width, height, blur, near, far, *_):
    outputs = _project(means, quats, scales, views, lenses, width, height, blur, near, far)
    return *(output.contiguous() for output in outputs), None


@kernel
def fully_fused_projection_bwd(means, covariances, quats, scales, views, lenses, width, height, blur, *rest):
    _, radii, _, _, *upstream = rest[:7]
    with torch.enable_grad():
        leaves = [tensor.requires_grad_() for tensor in (means, quats, scales)]
        gradients = torch.autograd.grad(_project(*leaves, views, lenses, width, height, blur)[1:], leaves, upstream)
    d_means, d_quats, d_scales = (torch.where(radii[0, :, None] > 0, gradient, 0) for gradient in gradients)
    return d_means, None, d_quats, d_scales, None


@kernel
def isect_tiles(centres, radii, depths, *_):
    """Our kernel finds the tiles itself, and needs only the order."""
    seen = (radii[0] > 0).nonzero()[:, 0]
    return radii, seen, seen[depths[0, seen].argsort()].int()


@kernel
def isect_offset_encode(intersections, cameras, across, down):
    return torch.zeros(cameras, down, across, dtype=torch.int32)


@kernel
def rasterize_to_pixels_fwd(centres, conics, features, opacities, background, masks, width, height, tile, _, order):
    blended, coverage = _blend(centres, conics, features, opacities, (width, height), order, None)
    return blended, coverage, torch.zeros(1, height, width, dtype=torch.int32)


@kernel
def rasterize_to_pixels_bwd(centres, conics, features, opacities, background, masks, width, height, tile, _, *rest):
    order, _, _, d_blended, d_coverage, _ = rest
    absgrad = torch.zeros(centres.shape[1], 2)
    with torch.enable_grad():
        leaves = [tensor.requires_grad_() for tensor in (centres, conics, features, opacities)]
        outputs = _blend(*leaves, (width, height), order, absgrad)
        return absgrad[None], *torch.autograd.grad(outputs, leaves, (d_blended, d_coverage))
