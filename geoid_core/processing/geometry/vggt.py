"""Cameras and depth from VGGT (Wang et al. 2025), in chunks that fit the GPU."""

import importlib.util
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from geoid_core.errors import GeoidError
from geoid_core.imaging import Size, from_pil, scaled_to
from geoid_core.io.photos import Photo
from geoid_core.maths.camera import Camera
from geoid_core.maths.depth import reproject
from geoid_core.processing.geometry.depth import RawDepth

Network = Callable[[Float[Tensor, "views 3 height width"]], dict[str, Tensor]]

INSTALL = "pip install einops && pip install --no-deps git+https://github.com/facebookresearch/vggt.git"
SIDE, PATCH = 518, 14
DROPPED = 0.2
"""The least confident share of each view. VGGT's confidence starts at 1 and has no fixed scale to cut at."""


class Estimate(NamedTuple):
    camera: Camera
    raw: RawDepth


def is_installed() -> bool:
    return importlib.util.find_spec("vggt") is not None


def load(weights: str, device: torch.device) -> Network:
    if not is_installed():
        raise GeoidError(f"VGGT is not installed (to get it, run: {INSTALL}).", geometry="colmap")
    from vggt.models.vggt import VGGT

    try:
        if Path(weights).is_dir() and not (Path(weights) / "model.safetensors").is_file():
            raise OSError("the folder has no model.safetensors")
        model = VGGT.from_pretrained(weights, strict=True)  # or what the file lacks would stay random
    except Exception as error:
        raise GeoidError(
            f"VGGT's weights could not be loaded from {weights} ({textwrap.shorten(str(error), 200)}). "
            "The setting vggt_weights also takes a folder.",
            geometry="colmap",
        ) from error
    return as_network(model, device)


def as_network(model: torch.nn.Module, device: torch.device) -> Network:
    model.point_head = model.track_head = None  # type: ignore[assignment]  # unprojected depth is the better cloud
    model.eval()
    on_gpu = device.type == "cuda"
    half = torch.float16 if on_gpu and torch.cuda.get_device_capability(device)[0] < 8 else torch.bfloat16

    @torch.no_grad()
    def run(images: Tensor) -> dict[str, Tensor]:
        with torch.autocast(device.type, half, enabled=on_gpu):
            output = model.to(device)(images.to(device))
        return {key: output[key].float().cpu() for key in ("pose_enc", "depth", "depth_conf")}

    def network(images: Tensor) -> dict[str, Tensor]:
        try:
            return run(images)
        finally:
            # COLMAP and the predictor need the GPU next, and COLMAP cannot use what torch keeps in its cache.
            model.cpu()
            torch.cuda.empty_cache()

    return network


def chunk_for(device: torch.device) -> int:
    """Users fit about 50 views in 24 GB, of which the weights take 5."""
    if device.type != "cuda":
        return 16
    return max(int((torch.cuda.mem_get_info(device)[0] / 2**30 - 7) / 0.4), 6)


def estimate(network: Network, photos: Sequence[Photo], chunk: int) -> Iterator[Estimate]:
    """One estimate a photo, in order, in the frame of the first chunk."""
    placed: list[tuple[Camera, float]] = []
    while len(placed) < len(photos):
        shared = _shared_views(len(placed), max(chunk // 4, 3))
        fresh = range(len(placed), min(len(placed) + chunk - len(shared), len(photos)))
        try:
            estimates = _run(network, [photos[view] for view in (*shared, *fresh)])
        except torch.OutOfMemoryError:
            if chunk <= 6:
                raise GeoidError("VGGT does not fit this GPU's memory.", geometry="colmap") from None
            chunk = max(chunk * 2 // 3, 6)
            continue
        if shared:
            estimates = _aligned(estimates, [placed[view] for view in shared])
        for result in estimates[len(shared) :]:
            placed.append((result.camera, _typical_depth(result)))
            yield result


def fit_to_points(raw: RawDepth, camera: Camera, points: Float[Tensor, "points 3"], fallback_scale: float) -> RawDepth:
    """Depth in the frame of `camera`, scaled to pass through the triangulated points that it sees."""
    ratios = 1 + reproject(points, camera, raw.depth)[1]
    ratios = ratios[ratios.isfinite()]
    return RawDepth(raw.depth * (1 / float(ratios.median()) if len(ratios) >= 10 else fallback_scale), raw.confidence)


def _shared_views(placed: int, count: int) -> list[int]:
    """The latest views, which a walk overlaps, and others spread over the rest, which an unordered set may."""
    spread = np.linspace(0, placed - 1, count - count // 2 + 1)[:-1].astype(int).tolist()
    return sorted({*spread, *range(placed - count // 2, placed)} & set(range(placed)), reverse=True)


def _run(network: Network, photos: list[Photo]) -> list[Estimate]:
    """Each photo goes whole into the middle of a white canvas, as VGGT takes the principal point to be there."""
    sizes = [_patch_size(photo.size) for photo in photos]
    width, height = SIDE, max(size[1] for size in sizes)  # it was trained on pictures of this width only
    margins = [((width - size[0]) // 2, (height - size[1]) // 2) for size in sizes]
    canvases = [
        F.pad(from_pil(photo.image(2 * SIDE).resize(size)), (left, left, top, top), value=1.0)
        for photo, size, (left, top) in zip(photos, sizes, margins, strict=True)
    ]
    output = network(torch.stack(canvases))
    poses = output["pose_enc"][0].double().numpy()
    if not np.isfinite(poses).all() or (poses[:, 7:] < 0.01).any() or (poses[:, 7:] > 3).any():
        raise GeoidError("VGGT found no usable cameras for these photos.", geometry="colmap")

    estimates = []
    for index, (photo, size, (left, top), pose) in enumerate(zip(photos, sizes, margins, poses, strict=True)):
        camera_from_world = np.eye(4)
        camera_from_world[:3] = np.column_stack([Rotation.from_quat(pose[3:7]).as_matrix(), pose[:3]])  # xyzw
        fy, fx = np.array([height, width]) / 2 / np.tan(pose[7:] / 2)
        camera = Camera(*size, fx, fy, size[0] / 2, size[1] / 2, np.linalg.inv(camera_from_world))
        window = 0, index, slice(top, top + size[1]), slice(left, left + size[0])
        depth, confidence = output["depth"][window][..., 0], output["depth_conf"][window]
        low, high = confidence.quantile(torch.tensor([DROPPED, 0.5]))
        # Where a view is as sure of one pixel as of the next, none is the least confident.
        kept = ((confidence > low) | (low == confidence.max())) & depth.isfinite()
        weight = 1 - 0.6 * ((high - confidence) / (high - low + 1e-6)).clamp(0, 1)
        estimates.append(Estimate(camera.resized(photo.size), RawDepth(torch.where(kept, depth, 0), kept * weight)))
    return estimates


def _patch_size(size: Size) -> Size:
    width, height = (max(round(side / PATCH), 1) * PATCH for side in scaled_to(size, SIDE))
    return width, height


def _typical_depth(result: Estimate) -> float:
    """NaN for a view with no depth."""
    return float(result.raw.depth[result.raw.depth > 0].median())


def _aligned(estimates: list[Estimate], known: list[tuple[Camera, float]]) -> list[Estimate]:
    """Move a chunk by the similarity that takes its first views to where they are known to be.

    Scale comes from depth and rotation from the cameras' axes, so cameras on one line or in one spot align too.
    """
    old = np.array([camera.world_from_camera for camera, _ in known])
    new = np.array([result.camera.world_from_camera for result in estimates[: len(known)]])
    ratios = np.array([depth / _typical_depth(new) for (_, depth), new in zip(known, estimates, strict=False)])
    if not np.isfinite(ratios).any():
        raise GeoidError("VGGT found no depth in the photos that join its chunks.", geometry="colmap")
    scale = float(np.median(ratios[np.isfinite(ratios)]))
    turns = Rotation.from_matrix(old[:, :3, :3] @ new[:, :3, :3].transpose(0, 2, 1))
    # A shared view that overlaps little with this chunk may be placed anywhere.
    apart = np.array([(turns * turns[index].inv()).magnitude() for index in range(len(known))])
    agreeing = apart[apart.sum(1).argmin()] < np.radians(5)
    rotation = turns[agreeing].mean().as_matrix()
    shift = np.median((old[:, :3, 3] - scale * new[:, :3, 3] @ rotation.T)[agreeing], axis=0)

    def moved(result: Estimate) -> Estimate:
        matrix = result.camera.world_from_camera.copy()
        matrix[:3] = rotation @ matrix[:3]
        matrix[:3, 3] = scale * matrix[:3, 3] + shift
        raw = RawDepth(result.raw.depth * scale, result.raw.confidence)
        return Estimate(replace(result.camera, world_from_camera=matrix), raw)

    return list(map(moved, estimates))
