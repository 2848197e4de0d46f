import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from geoid_core.imaging import pixel_centres
from geoid_core.io.colmap_model import to_colmap
from geoid_core.io.transforms_json import camera_entries, frame_camera
from geoid_core.maths.camera import Camera
from geoid_core.maths.rotations import Similarity, shortest_turn_to_z


@st.composite
def cameras(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    pose = np.eye(4)
    pose[:3] = np.column_stack([Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 5, 3)])
    distortion = tuple(rng.uniform(-1, 1, 5) * [0.1, 0.03, 0.005, 0.005, 0.01])
    return Camera(64, 48, *rng.uniform(55, 90, 2), *rng.normal([32, 24], 1), pose, distortion)


def points_of(camera):
    return camera.world_points(torch.linspace(1, 9, 48).view(6, 8))


@given(cameras())
def test_projection_undoes_unprojection(camera):
    uv, depth, inside = camera.project(points_of(camera))
    assert inside.all()
    assert torch.allclose(uv.float(), pixel_centres((8, 6)), atol=1e-4)
    assert torch.allclose(depth.float().flatten(), torch.linspace(1, 9, 48), atol=1e-4)


@given(cameras())
def test_the_lens_is_colmaps(camera):
    local = camera.local_points(torch.ones(6, 8)).double().view(-1, 3)
    ours = camera.seen_from(camera).project(local)[0].numpy() * camera.size
    assert np.allclose(to_colmap(camera, 1, exact=True).img_from_cam(local.numpy()), ours, atol=1e-6)


@given(cameras())
def test_a_turned_camera_sees_the_turned_picture(camera):
    u, v = camera.project(points_of(camera))[0].unbind(-1)
    assert torch.allclose(camera.turned_clockwise().project(points_of(camera))[0], torch.stack([1 - v, u], -1))


@given(cameras())
def test_pinholes_cover_or_fit_inside(camera):
    assert camera.pinhole(cover=True).project(points_of(camera))[2].all()
    assert camera.project(camera.pinhole(cover=False).world_points(torch.ones(48, 64)))[2].all()


def test_points_far_outside_do_not_fold_back_in():
    camera = Camera(64, 48, 60, 60, 32, 24, distortion=(-0.1, 0, 0, 0, 0))
    assert not camera.project(torch.tensor([[3.1, 0, 1], [0, 0, -1]]))[2].any()


@given(cameras())
def test_transforms_json_round_trip(camera):
    again = frame_camera({}, {"file_path": "a", **camera_entries(camera)})
    assert torch.allclose(again.to_vector(), camera.to_vector())


@given(cameras(), cameras(), st.floats(0.01, 100))
def test_a_similarity_moves_camera_and_points_together(camera, other, scale):
    move = Similarity.of(other.world_from_camera[:3, :3], scale, other.position)
    uv = move.camera(camera).project(move.points(points_of(camera)))[0]
    assert torch.allclose(uv.float(), pixel_centres((8, 6)), atol=1e-3)


@given(cameras())
def test_the_turn_to_z_is_the_shortest(camera):
    up = camera.world_from_camera[:3, 0]
    turn = shortest_turn_to_z(up)
    assert np.allclose(turn @ up, [0, 0, 1])
    assert np.isclose(Rotation.from_matrix(turn).magnitude(), np.arccos(up[2]))
    assert np.allclose(shortest_turn_to_z([0, 0, -2]) @ [0, 0, -1], [0, 0, 1])
