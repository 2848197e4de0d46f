"""What training asks of the Gaussians: the photo's colour, the maps' materials, and a true surface."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoid_core.fitting.ssim import C1, C2, WINDOW, Ssim
from geoid_core.fitting.views import SurfaceTargets, View
from geoid_core.imaging import Planes, Rgb
from geoid_core.splat.gaussians import Drawing, Gaussians, pinhole_rays, surface_depth

PLANE_WEIGHTS = (0.25, 0.25, 0.25, 0.15, 0.1)
DEPTH_NOISE = 0.01
"""A share of the depth. Larger errors count less and less: stereo is confidently wrong on mirrors and at outlines."""


def ssim(image: Planes, target: Planes) -> Tensor:
    return ssim_plainly(image, target) if image.is_cuda else Ssim.apply(image, target)


def ssim_plainly(image: Planes, target: Planes) -> Tensor:
    stack = torch.cat([image, target, image**2 + target**2, image * target])
    window = torch.from_numpy(WINDOW).to(image).expand(len(stack), 1, 1, -1)
    stack = F.conv2d(stack, window, padding=(0, 5), groups=len(stack))
    a, b, squares, product = F.conv2d(stack, window.mT, padding=(5, 0), groups=len(stack)).chunk(4)
    both, means = a * b, a * a + b * b
    return ((2 * both + C1) * (2 * (product - both) + C2) / ((means + C1) * (squares - means + C2))).mean()


def appearance_losses(picture: Rgb, drawing: Drawing, view: View) -> dict[str, Tensor]:
    """Absolute errors, whose minimum is the median over views: one wrong view does not stain a surface."""
    photo, maps = (view.pixels / 255).split([3, 5])
    weight = view.given * maps.new_tensor(PLANE_WEIGHTS)
    # Coverage is divided out, so the maps ask neither for a surface in the sky nor for holes where they disagree.
    counted = drawing.coverage.detach()
    if view.mask is not None:
        picture, photo, counted = picture * view.mask, photo * view.mask, counted * view.mask
    errors = (drawing.materials * (drawing.coverage + 1e-4).reciprocal() - maps).abs().flatten(1)
    return {
        "colour": 0.8 * F.l1_loss(picture, photo) + 0.2 * (1 - ssim(picture, photo)),
        "materials": weight @ (errors @ counted.flatten()) / counted.numel(),
    }


def sparsity(gaussians: Gaussians) -> Tensor:
    """What no picture needs fades and is pruned: floaters, and what is buried."""
    return 0.004 * gaussians.opacity_logits.sigmoid().mean()


def surface_losses(drawing: Drawing, view: View, progress: float) -> dict[str, Tensor]:
    block = view.surface.block if view.surface else 2
    geometry = _blocks(drawing.geometry, block)
    rays = pinhole_rays(view.camera, geometry.device, block)
    losses = _against_the_dataset(geometry, rays, view.surface) if view.surface else {}

    # The discs must lie along the surface that their depth describes. Blended, their normals are shorter than
    # coverage wherever they disagree, so this also aligns them with each other.
    depth = surface_depth(geometry, rays)
    points = rays * depth
    across, down = points[:, 1:-1, 2:] - points[:, 1:-1, :-2], points[:, 2:, 1:-1] - points[:, :-2, 1:-1]
    slope = down.roll(-1, 0) * across.roll(1, 0) - down.roll(1, 0) * across.roll(-1, 0)  # their cross product
    slope = slope * slope.square().sum(0).clamp(min=1e-30).rsqrt()
    inner = geometry[:, 1:-1, 1:-1]
    with torch.no_grad():
        smooth = (across[2].abs() + down[2].abs() < 0.15 * depth[1:-1, 1:-1]) & (inner[5] > 0.5)
    losses["flatness"] = min(5 * progress, 1) * 0.05 * ((inner[5] - (inner[:3] * slope).sum(0)) * smooth).mean()
    return losses


def _against_the_dataset(geometry: Planes, rays: Rgb, surface: SurfaceTargets) -> dict[str, Tensor]:
    normal, distance, centres, coverage = geometry.split([3, 1, 1, 1])
    depth = surface.depth.clamp(min=1e-6)
    # Both errors are linear in the blend, so they need no division by coverage and hold where it is thin.
    off_plane = distance / depth + (normal * rays).sum(0)
    off_centre = centres / depth - coverage
    errors = torch.log1p(off_plane.abs() / DEPTH_NOISE) + 0.3 * torch.log1p(off_centre.abs() / (3 * DEPTH_NOISE))
    has_normal = surface.normals.abs().sum(0) > 0
    turned = (coverage - (normal * surface.normals).sum(0)).clamp(min=0)
    return {
        "depth": 0.02 * (errors * surface.confidence).mean(),
        "normals": 0.1 * ((turned + 0.01).sqrt() * (surface.confidence * has_normal)).mean(),
        "coverage": 0.1 * (surface.solidity.clamp(min=0) - coverage * surface.solidity).mean(),
    }


def _blocks(planes: Planes, block: int) -> Planes:
    """The value at each block's centre."""
    return F.interpolate(planes[None], scale_factor=1 / block, mode="bilinear")[0]
