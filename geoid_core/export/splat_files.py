"""Gaussians in the three formats that other programs read."""

import gzip
import math
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.errors import GeoidError
from geoid_core.export.frames import FrameName
from geoid_core.io.glb import Glb
from geoid_core.io.ply import write_ply
from geoid_core.maths import harmonics
from geoid_core.maths.colour import srgb_to_linear
from geoid_core.runtime.files import atomic
from geoid_core.runtime.progress import warn
from geoid_core.splat.gaussians import Gaussians

PLY_VERSION = 1
SPZ_VERSION = 3
"""The last that is plain gzip, which every reader of SPZ takes."""
SPZ_COLOUR_SCALE = 0.15
KHR = "KHR_gaussian_splatting"
POINTS = 0


class Splats(NamedTuple):
    """On the CPU, in the file's frame."""

    gaussians: Gaussians
    normals: Float[Tensor, "splats 3"]
    origin: Float[np.ndarray, "3"]
    """To be added to the means. It is zero unless the scene lies too far out for single precision."""
    frame: FrameName

    @property
    def constant_harmonic(self) -> Float[Tensor, "splats 3"]:
        return (self.gaussians.colours - 0.5) / harmonics.CONSTANT

    @property
    def degree(self) -> int:
        return math.isqrt(self.gaussians.colour_rest.shape[1] + 1) - 1

    @property
    def quats_xyzw(self) -> Float[Tensor, "splats 4"]:
        return F.normalize(self.gaussians.quats).roll(-1, 1)


def write_splat_ply(path: Path, splats: Splats) -> None:
    gaussians, positions = splats.gaussians, splats.gaussians.means
    if splats.origin.any():
        warn("The scene is far from its frame's origin, so positions are doubles. Some splat viewers need it upright.")
        positions = positions + torch.from_numpy(splats.origin)
    # Many readers take only files with all of degree 3, and with the usual properties first, in this order.
    rest = F.pad(gaussians.colour_rest, (0, 0, 0, 15 - gaussians.colour_rest.shape[1])).mT.flatten(1)
    groups = [
        (["x", "y", "z"], positions),
        (["nx", "ny", "nz"], splats.normals),
        ([f"f_dc_{k}" for k in range(3)], splats.constant_harmonic),
        ([f"f_rest_{k}" for k in range(45)], rest),
        (["opacity"], gaussians.opacity_logits[:, None]),
        ([f"scale_{k}" for k in range(3)], gaussians.log_scales),
        ([f"rot_{k}" for k in range(4)], F.normalize(gaussians.quats)),
        (["albedo_0", "albedo_1", "albedo_2", "roughness", "metallicity"], gaussians.materials),
    ]
    columns = {name: column for names, table in groups for name, column in zip(names, table.T, strict=True)}
    write_ply(path, columns, [f"geoid format_version {PLY_VERSION}", f"geoid frame {splats.frame}"])


def write_splat_glb(path: Path, splats: Splats) -> None:
    gaussians, opacities = splats.gaussians, splats.gaussians.opacity_logits.sigmoid()
    attributes = {
        "POSITION": gaussians.means,
        "COLOR_0": torch.column_stack([srgb_to_linear(gaussians.colours.clamp(0, 1)), opacities]),  # for plain viewers
        f"{KHR}:ROTATION": splats.quats_xyzw,
        f"{KHR}:SCALE": gaussians.log_scales.exp(),
        f"{KHR}:OPACITY": opacities,
        f"{KHR}:SH_DEGREE_0_COEF_0": splats.constant_harmonic,
    }
    names = [f"{KHR}:SH_DEGREE_{band}_COEF_{k}" for band in range(1, splats.degree + 1) for k in range(2 * band + 1)]
    attributes |= zip(names, gaussians.colour_rest.unbind(1), strict=True)
    glb = Glb()
    glb.add("extensionsUsed", KHR)
    primitive = {
        "mode": POINTS,
        "attributes": {name: glb.attribute(values.numpy()) for name, values in attributes.items()},
        "extensions": {KHR: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
    }
    glb.write(path, primitive, splats.origin)


def write_spz(path: Path, splats: Splats) -> None:
    if splats.origin.any():
        raise GeoidError("The scene is too far from the dataset's origin for an SPZ file. Export it upright.")
    gaussians = splats.gaussians
    fractional_bits = min(23 - math.ceil(math.log2(1.01 * float(gaussians.means.abs().max()) + 1e-6)), 23)
    fixed_point = (gaussians.means.double() * 2 ** max(fractional_bits, 0)).round().numpy().astype("<i4", order="C")

    def as_bytes(values: Tensor) -> bytes:
        return values.round().clamp(0, 255).byte().numpy().tobytes()

    header = struct.pack("<4sIIBBBB", b"NGSP", SPZ_VERSION, len(gaussians), splats.degree, fractional_bits, 0, 0)
    streams = [
        fixed_point.view(np.uint8).reshape(-1, 4)[:, :3].tobytes(),
        as_bytes(255 * gaussians.opacity_logits.sigmoid()),
        as_bytes(255 * (SPZ_COLOUR_SCALE * splats.constant_harmonic + 0.5)),
        as_bytes(16 * (gaussians.log_scales + 10)),
        _smallest_three(splats.quats_xyzw).numpy().astype("<u4").tobytes(),
        as_bytes(4 * (32 * gaussians.colour_rest + 32).round()),  # in coarse steps, which compress better
    ]
    with atomic(path) as partial:
        partial.write_bytes(gzip.compress(header + b"".join(streams), 6, mtime=0))


def _smallest_three(quats: Float[Tensor, "splats 4"]) -> Tensor:
    """Two bits name the largest part, which is made positive. The others follow in a sign and nine bits each."""
    largest = quats.abs().argmax(1, keepdim=True)
    others = (quats * quats.gather(1, largest).sign())[torch.arange(4) != largest].view(-1, 3)
    fields = (others < 0).long() << 9 | (511 * math.sqrt(2) * others.abs()).round().clamp(max=511).long()
    return largest[:, 0] << 30 | fields[:, 0] << 20 | fields[:, 1] << 10 | fields[:, 2]
