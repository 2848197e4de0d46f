"""Photos through every kind of lens come out as pinhole views of the same scene."""

import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

import geoid_core as geoid
from geoid_core.dataset.reader import read_dataset
from geoid_core.imaging import from_pil, pixel_centres, to_pil
from geoid_core.io.lenses import Lens
from geoid_core.io.transforms_json import camera_entries
from geoid_core.processing.capture.panoramas import panoramic_sizes
from geoid_core.processing.capture.sources import read_capture
from geoid_core.processing.geometry.depth import RawDepth
from geoid_core.runtime.cache import Cache
from tests.synthetic import arc, edit_json, look_at, psnr, shoot, write_capture

SIZE = 320, 240
QUICK = geoid.Settings("lite", steps=2, resolution=64, depth_resolution=128, consistency="none")
LENSES = {
    "SIMPLE_RADIAL": (184, 160, 120, -0.146),  # 120°, and it folds back before the corners
    "FULL_OPENCV": (200, 200, 160, 120, 0.2, 0.02, 0.001, 0, 0, 0.45, 0.03, 0),
    "OPENCV_FISHEYE": (150, 150, 163, 118, 0.03, -0.01, 0, 0),
    "FOV": (190, 190, 160, 120, 0.8),
    "SIMPLE_DIVISION": (190, 160, 120, -0.2),
    "EUCM": (160, 160, 160, 120, 0.6, 1.1),
    "RAD_TAN_THIN_PRISM_FISHEYE": (150, 150, 160, 120, 0.03, 0, 0, 0, 0, 0, 0.01, -0.02, 0.01, 0, -0.01, 0),
}


def through(lens, camera):
    pixels = (pixel_centres(lens.size) * torch.tensor(lens.size)).double().view(-1, 2).numpy()
    rays = (
        torch.tensor(np.nan_to_num(lens.for_colmap().cam_ray_from_img(pixels), nan=1)).float().view(*lens.size[::-1], 3)
    )
    return with_rays(rays, camera)


def with_rays(rays, camera):
    return replace(
        shoot(
            Mock(position=camera.position, world_from_camera=camera.world_from_camera, size=(2, 2), rays=lambda _: rays)
        ),
        camera=camera,
    )


def assert_true_pinholes(capture):
    for photo, camera in zip(capture.photos, capture.cameras, strict=True):
        assert not any(camera.distortion) and camera.size == photo.size
        assert psnr(photo.pixels(), shoot(camera).photo) > 28


def write_text_model(folder, lens, cameras):
    (folder / "sparse").mkdir()
    (folder / "sparse/cameras.txt").write_text(" ".join(map(str, (1, lens.model, *lens.size, *lens.params))))
    poses = [Rotation.from_matrix(each.camera_from_world[:3, :3]).as_quat()[[3, 0, 1, 2]] for each in cameras]
    lines = [[k + 1, *poses[k], *each.camera_from_world[:3, 3], 1, f"{k:02}.png\n\n"] for k, each in enumerate(cameras)]
    (folder / "sparse/images.txt").write_text("".join(" ".join(map(str, line)) for line in lines))


@pytest.mark.parametrize("model", [*LENSES, "EQUIRECTANGULAR"])
def test_colmaps_lenses(tmp_path, model):
    lens, cameras = Lens(model, SIZE, LENSES[model]) if model in LENSES else Lens.panoramic((800, 400)), arc(3)
    write_text_model(write_capture(tmp_path, [through(lens, each) for each in cameras], cameras=False), lens, cameras)
    capture = read_capture(tmp_path, Cache(tmp_path / "cache"), 3)
    assert_true_pinholes(capture)
    assert len(capture.photos) == (3 if model in LENSES else 18)
    assert all(camera.width / camera.fx > 1.7 for camera in capture.cameras)


def test_nerfstudios_fisheye_with_a_turned_photo_and_its_mask(tmp_path):
    lens, cameras = Lens("OPENCV_FISHEYE", SIZE, LENSES["OPENCV_FISHEYE"]), arc(3)
    shots = [through(lens, camera) for camera in cameras]
    write_capture(tmp_path, shots, cameras=False)
    exif = Image.Exif()
    exif[0x0112] = 6
    to_pil(shots[0].photo).save(tmp_path / "images/00.png", exif=exif)
    numbers = dict(zip(("fl_x", "fl_y", "cx", "cy", "k1", "k2", "k3", "k4"), lens.params, strict=True))
    frames = []
    for index, (shot, camera) in enumerate(zip(shots, cameras, strict=True)):
        to_pil((~shot.ball)[None].float()).save(tmp_path / f"{index}.png")
        pose = camera_entries(camera)["transform_matrix"]
        frames.append({"file_path": f"images/{index:02}.png", "mask_path": f"{index}.png", "transform_matrix": pose})
    (tmp_path / "transforms.json").write_text(json.dumps({"camera_model": lens.model, **numbers, "frames": frames}))
    capture = read_capture(tmp_path, Cache(tmp_path / "cache"), 3)
    assert_true_pinholes(capture)
    for photo, camera in zip(capture.photos, capture.cameras, strict=True):
        assert (photo.mask(photo.size) == shoot(camera).ball).float().mean() < 0.005


def test_metashapes_fourth_radial_term(tmp_path):
    cameras = arc(3, size=SIZE, fx=200.0, fy=200.0)
    seen = rays = cameras[0].rays(pixel_centres(SIZE))
    for _ in range(50):
        rays = torch.cat([seen[..., :2] / (1 + 0.15 * rays[..., :2].square().sum(-1, True) ** 4), seen[..., 2:]], -1)
    write_capture(tmp_path, [with_rays(rays, camera) for camera in cameras])
    edit_json(tmp_path / "transforms.json", lambda t: t.update(camera_model="OPENCV", k4=0.15))
    assert_true_pinholes(read_capture(tmp_path, Cache(tmp_path / "cache"), 3))


def test_only_a_picture_that_wraps_round_is_a_panorama(tmp_path):
    eyes = [look_at([1, k, 1], (0, k, 1), size=(400, 200)) for k in (-1.2, -1, -0.8)]
    for name, shots in (
        ("round", [through(Lens.panoramic((400, 200)), eye) for eye in eyes]),
        ("wide", map(shoot, eyes)),
    ):
        folder = write_capture(tmp_path / name, list(shots), cameras=False)
        assert bool(panoramic_sizes(read_capture(folder, Cache(tmp_path / "cache"), 3).photos)) == (name == "round")


@pytest.mark.slow
@pytest.mark.parametrize(
    "lens", [Lens.panoramic((800, 400)), Lens("OPENCV_FISHEYE", (480, 360), (260, 260, 240, 180, 0, 0, 0, 0))]
)
def test_bare_photos_through_a_wide_lens_are_placed_and_get_depth(tmp_path, lens, monkeypatch):
    monkeypatch.setattr("tests.synthetic.FLOOR", 4)
    angles = np.radians(np.arange(6) * 11)
    cameras = [look_at([1.7 * np.cos(a), 1.7 * np.sin(a), 1.1 + 0.1 * np.sin(9 * a)], (0, 0, 0.3)) for a in angles]
    shots = [through(lens, camera) for camera in cameras]
    for shot in shots:  # most features would be the sky's, which shows no parallax
        shot.photo[:, shot.depth == 0] = shot.maps[:3, shot.depth == 0] = 0.9
    write_capture(tmp_path, shots, cameras=False)
    summary = geoid.process(tmp_path, settings=replace(QUICK, predictor="maps", maps=tmp_path / "maps"))
    frames = read_dataset(summary.output).frames
    first, last = (frames[k].camera.world_from_camera[:3, :3] for k in (0, -len(frames) // 6))
    true_turn = Rotation.from_matrix(cameras[0].world_from_camera[:3, :3].T @ cameras[-1].world_from_camera[:3, :3])
    assert Rotation.from_matrix(first.T @ last).magnitude() == pytest.approx(true_turn.magnitude(), abs=0.03)
    assert summary.share_with_depth > 0.3
    photo, albedo = (from_pil(Image.open(file)) for file in (frames[0].photo, frames[0].maps["albedo"]))
    assert psnr(photo, albedo) > 22  # the given maps were straightened alike


@pytest.mark.slow
def test_a_run_with_almost_no_depth_says_so(capture, monkeypatch):
    def nothing(photos, *_):
        return RawDepth(*torch.zeros(2, *photos[0].shape[1:]))

    monkeypatch.setattr("geoid_core.processing.geometry.stereo.stereo_depth", nothing)
    assert any("Depth was found on only 0.0%" in note for note in geoid.process(capture, settings=QUICK).notes())
