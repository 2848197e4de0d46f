"""Scenes of exactly placed discs, so that light can be tested apart from training."""

import numpy as np
import torch

from geoid_core.maths.rotations import quat_from_z_axis
from geoid_core.maths.sphere import sphere_directions
from geoid_core.scene.frame import ModelFrame
from geoid_core.scene.scene import Scene
from geoid_core.splat.gaussians import Gaussians
from geoid_core.stage import Stage
from tests.synthetic import look_at, pattern

MATERIAL = 0.7, 0.7, 0.7, 0.6, 0


def discs(means, normals, spacing):
    count, colours = len(means), pattern(3 * means / spacing**0.3)[:, None].expand(-1, 3)
    radii, opaque = torch.full((count, 2), float(np.log(0.7 * spacing))), torch.full((count,), 3.0)
    materials = torch.tensor(MATERIAL).repeat(count, 1)
    return Gaussians(means, quat_from_z_axis(normals), radii, opaque, colours, torch.zeros(count, 0, 3), materials)


def ball(centre, radius, spacing=0.004):
    normals = sphere_directions(int(4 * np.pi * (radius / spacing) ** 2))
    return discs(torch.tensor(centre) + radius * normals, normals, spacing)


def sheet(centre, across, along, spacing=0.015):
    """`across` and `along` reach from its centre to its edges."""
    sides = torch.tensor([across, along]).float()
    grid = torch.cartesian_prod(*(torch.linspace(-1, 1, int(2 * side.norm() / spacing) + 1) for side in sides))
    normal = torch.nn.functional.normalize(torch.linalg.cross(*sides), dim=0)
    return discs(torch.tensor(centre) + grid @ sides, normal.expand(len(grid), 3), spacing)


FLOOR = sheet([0, 0, 0], [1, 0, 0], [0, 1, 0])


def stage_of(*parts, height=0.55):
    """Seen from twelve cameras about one unit from the origin."""
    gaussians = Gaussians(*map(torch.cat, zip(*(part.tensors().values() for part in parts), strict=True)))
    angles = np.radians(np.arange(12) * 30 + 7)
    cameras = [look_at([0.85 * np.cos(a), 0.85 * np.sin(a), height], (0, 0, 0.1)) for a in angles]
    frame = ModelFrame(np.eye(4))
    names = [str(index) for index in range(12)]
    return Stage(
        Scene(gaussians, torch.zeros(3, 8, 16), torch.zeros(12, 3), list(map(frame.camera, cameras)), names, frame)
    )
