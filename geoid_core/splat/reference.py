"""The rasteriser in plain PyTorch: every splat against every pixel. Slow, and the definition that kernels must meet."""

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Planes, pixel_centres
from geoid_core.maths.camera import Camera, transform
from geoid_core.maths.rotations import matrix_from_quat
from geoid_core.splat.cpu.composite import FAINTEST, MOST_OPAQUE, OPAQUE_BELOW
from geoid_core.splat.cpu.project import BLUR, MARGIN, NEAR
from geoid_core.splat.rasterise import Ellipsoids


def rasterise_plainly(ellipsoids: Ellipsoids, features: Float[Tensor, "splats features"], camera: Camera) -> Planes:
    local = transform(camera.camera_from_world, ellipsoids.means)
    order = local[:, 2].argsort(stable=True)
    order = order[local[order, 2] > NEAR]
    local, (_, quats, scales, opacities) = local[order], (part[order] for part in ellipsoids)

    focal, centre, size = local.new_tensor([[camera.fx, camera.fy], [camera.cx, camera.cy], camera.size])
    slopes = local[:, :2] / local[:, 2:]
    held = slopes.clamp((-MARGIN * size - centre) / focal, ((1 + MARGIN) * size - centre) / focal)
    jacobian = torch.cat([torch.eye(2).to(local).expand(len(local), 2, 2), -held[..., None]], 2)
    jacobian = jacobian * focal[:, None] / local[:, 2:, None]
    axes = jacobian @ local.new_tensor(camera.camera_from_world[:3, :3]) @ matrix_from_quat(quats) * scales[:, None]
    covariance, centres = axes @ axes.mT + BLUR * torch.eye(2).to(local), slopes * focal + centre
    radius = (3 * torch.linalg.eigvalsh(covariance.detach())[:, 1:].sqrt()).ceil()
    seen = ((centres > -radius) & (centres < size + radius)).all(1)

    offsets = (pixel_centres(camera.size).to(local) * size)[:, :, None] - centres
    exponent = torch.einsum("hwsi,sij,hwsj->hws", offsets, covariance.inverse(), offsets) / 2
    alpha = (opacities * seen * torch.exp(-exponent)).clamp(max=MOST_OPAQUE)
    alpha = alpha * (alpha >= FAINTEST)
    left = (1 - alpha).cumprod(-1)
    weights = alpha * left / (1 - alpha) * (left > OPAQUE_BELOW)
    return torch.cat([weights @ features[order], weights.sum(-1, keepdim=True)], -1).permute(2, 0, 1)
