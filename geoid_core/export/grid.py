"""A grid of voxels, which may grow coarser away from its middle, and the surface of a field on it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.maths.voxels import contracted

MARGIN = 3
"""In voxels."""
BLOCK = 4
"""In voxels a side."""

Cells = Int[Tensor, "cells"]
"""Indices into the flattened grid."""


@dataclass(frozen=True)
class Grid:
    ticks: tuple[Tensor, ...]
    """The voxels' places along each axis."""

    @staticmethod
    def over(
        low: Float[Tensor, "3"], high: Float[Tensor, "3"], most_voxels: int, finest: float, even_within: float = 1e6
    ) -> "Grid":
        """Further from the middle of the scene than `even_within`, voxels grow with the square of the distance."""
        middle = torch.zeros_like(low).clamp(low, high)
        starts, stops = (contracted((end - middle)[:, None], even_within)[:, 0].tolist() for end in (low, high))
        voxel = max((math.prod(np.subtract(stops, starts)) / most_voxels) ** (1 / 3), finest)
        ticks = []
        for start, stop, centre in zip(starts, stops, middle, strict=True):
            even = torch.arange(start - MARGIN * voxel, stop + MARGIN * voxel, voxel, device=low.device)
            reach = (even.abs() / even_within).clamp(1, 1.99)
            ticks.append(centre + even / ((2 - reach) * reach))  # which undoes the contraction
        return Grid(tuple(ticks))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ticks))

    def all_cells(self) -> Cells:
        return torch.arange(math.prod(self.shape), device=self.ticks[0].device)

    def cells_near(self, points: Float[Tensor, "points 3"]) -> Cells:
        """Those of the blocks that hold a point, and of the blocks beside those."""
        places = [torch.bucketize(along.contiguous(), ticks) for along, ticks in zip(points.T, self.ticks, strict=True)]
        blocks = points.new_zeros([side // BLOCK + 1 for side in self.shape])
        blocks[tuple(place // BLOCK for place in places)] = 1
        is_near = F.max_pool3d(blocks[None], 3, 1, 1)[0] > 0
        for axis, side in enumerate(self.shape):
            is_near = is_near.repeat_interleave(BLOCK, axis).narrow(axis, 0, side)
        return is_near.flatten().nonzero()[:, 0]

    def points_and_sizes(self, cells: Cells) -> tuple[Float[Tensor, "cells 3"], Float[Tensor, "cells"]]:
        """Each voxel's centre and longest side."""
        places = list(zip(self.ticks, torch.unravel_index(cells, self.shape), strict=True))
        sides = torch.stack([torch.gradient(ticks)[0][place] for ticks, place in places])
        return torch.stack([ticks[place] for ticks, place in places], 1), sides.amax(0)

    def surface(self, cells: Cells, distances: Float[Tensor, "cells"]) -> Any:
        """An Open3D mesh of where the distances are zero. It is open where it meets any other cell."""
        import open3d
        from skimage.measure import marching_cubes

        volume = np.full(self.shape, np.nan, np.float32)
        volume.flat[cells.cpu().numpy()] = distances.cpu().numpy()
        # A cube is named by its highest corner, and needs all eight.
        is_whole = np.isfinite(volume)
        for axis in range(3):
            is_whole &= np.roll(is_whole, 1, axis)
        try:
            places, triangles, _, _ = marching_cubes(np.nan_to_num(volume, copy=False, nan=1), 1e-4, mask=is_whole)
        except (RuntimeError, ValueError):  # there is no surface
            return open3d.geometry.TriangleMesh()
        along_axes = zip(places.T, self.ticks, strict=True)
        vertices = np.column_stack([np.interp(place, range(len(ticks)), ticks.cpu()) for place, ticks in along_axes])
        vector = open3d.utility
        return open3d.geometry.TriangleMesh(vector.Vector3dVector(vertices), vector.Vector3iVector(triangles))
