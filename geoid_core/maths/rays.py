"""The rays through a pinhole camera's pixels."""

import torch

from geoid_core.imaging import Rgb
from geoid_core.maths.camera import Camera


def pinhole_rays(camera: Camera, device: torch.device, block: int = 1) -> Rgb:
    """Through the centre of each square of `block` × `block` pixels, in the camera's frame, with z = 1."""
    x = ((torch.arange(camera.width // block, device=device) + 0.5) * block - camera.cx) / camera.fx
    y = ((torch.arange(camera.height // block, device=device) + 0.5) * block - camera.cy) / camera.fy
    return torch.stack(torch.broadcast_tensors(x, y[:, None], x.new_ones(())))


def world_rays(camera: Camera, device: torch.device) -> Rgb:
    rays = pinhole_rays(camera, device)
    return (camera.pose(rays).axes @ rays.flatten(1)).view_as(rays)
