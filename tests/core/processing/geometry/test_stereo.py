import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from geoid_core.maths.rotations import Similarity
from geoid_core.maths.up import estimate_up
from geoid_core.processing.geometry.cloud import dense_cloud
from geoid_core.processing.geometry.depth import RawDepth
from geoid_core.processing.geometry.sky import DepthView, SkyFinder
from geoid_core.processing.geometry.stereo import stereo_depth
from geoid_core.processing.geometry.verify import verify
from tests.synthetic import arc, look_at, shoot


@pytest.mark.parametrize("distortion", [(0, 0, 0, 0, 0), (-0.12, 0.02, 0.003, 0, 0)])
def test_stereo_finds_the_depth(distortion):
    shots = [shoot(camera) for camera in arc(5, 40, distortion=distortion)]
    shots.insert(0, shots.pop(2))
    depth = stereo_depth([shot.photo for shot in shots], [shot.camera for shot in shots], 0.7).depth
    truth = shots[0].depth
    assert ((depth / truth - 1).abs() < 0.02)[truth > 0].float().mean() > 0.8


@pytest.mark.slow
def test_the_run_that_compiles_the_kernel_gives_the_same_depth_as_later_ones(tmp_path):
    script = """
import sys
from geoid_core.processing.geometry.stereo import stereo_depth
from tests.synthetic import arc, shoot

shots = [shoot(camera) for camera in arc(3, 20)]
depth = stereo_depth([shot.photo for shot in shots], [shot.camera for shot in shots], 0.7).depth
depth.numpy().tofile(sys.argv[1])
"""
    environment, root = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, Path(__file__).parents[4]
    for run in ("first", "later"):
        subprocess.run([sys.executable, "-c", script, tmp_path / run], env=environment, cwd=root, check=True)
    first, later = (np.fromfile(tmp_path / run, np.float32) for run in ("first", "later"))
    assert first.any() and np.array_equal(first, later)


def test_other_views_reject_wrong_depth_and_reveal_the_sky(shots):
    witnesses = [
        DepthView(shot.camera, shot.photo, RawDepth(shot.depth.clone(), shot.geometry.confidence)) for shot in shots
    ]
    own, truth = witnesses.pop(3), shots[3].depth
    own.raw.depth[130:160, 100:140] *= 1.1
    checked = verify(own, witnesses)
    assert not checked.depth[130:160, 100:140].any()
    assert (checked.depth > 0)[truth > 0].float().mean() > 0.85
    assert checked.sky[truth == 0].float().mean() > 0.6
    assert checked.sky[truth > 0].float().mean() < 0.005


@pytest.mark.parametrize(
    ("colour", "is_sky"), [((0.5, 0.65, 0.9), True), ((0.95, 0.95, 0.95), True), ((0.6, 0.55, 0.45), False)]
)
def test_a_plain_wall_is_not_sky_and_sky_reaches_right_up_to_the_outlines(shots, colour, is_sky):
    def witness(shot):
        photo = torch.where(shot.depth > 0, 0.5 * shot.photo, torch.tensor(colour)[:, None, None])
        return DepthView(shot.camera, photo, RawDepth(shot.depth, shot.geometry.confidence))

    own, *others = map(witness, [shots[3], *shots[:3], *shots[4:]])
    found = verify(own, others).sky[shots[3].depth == 0].float().mean()
    assert found > 0.98 if is_sky else found < 0.02


def test_a_wall_whose_shading_runs_along_the_cameras_path_is_not_sky():
    rows = torch.arange(180.0)[:, None].expand(3, 180, 240)
    depth = torch.full((180, 240), 3.0)
    own, *others = (
        DepthView(look_at([x, -3, 0], (x, 0, 0)), 0.4 + 0.1 * (rows / 6).sin(), RawDepth(depth, torch.ones_like(depth)))
        for x in (0, -0.2, -0.1, 0.1, 0.2)
    )
    assert not SkyFinder()(own, others, solid=rows[0] > 170).any()
    assert SkyFinder(most_as_a_wall=2)(own, others, solid=rows[0] > 170).any()


def test_up_is_found_in_any_frame(shots):
    tilt = Similarity.of(Rotation.from_rotvec([2, 0.5, -1]).as_matrix(), 30, [1e5, 2e5, 0])
    cameras = [tilt.camera(shot.camera) for shot in shots]
    geometry = [type(g := shot.geometry)(g.depth * 30, g.confidence, g.sky) for shot in shots]
    cloud = dense_cloud(cameras, geometry, [shot.photo for shot in shots], most=5000)
    assert 1000 < len(cloud.points) <= 5000
    assert estimate_up(cameras) @ tilt.rotation[:, 2] > np.cos(np.radians(3))
    assert estimate_up(cameras, cloud.normals) @ tilt.rotation[:, 2] > np.cos(np.radians(0.3))
    assert torch.quantile(tilt.inverse().points(cloud.points)[:, 2].abs(), 0.5) < 0.01
