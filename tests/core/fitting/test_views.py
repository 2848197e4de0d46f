import numpy as np
import pytest
import torch
from PIL import Image

from geoid_core.dataset.reader import find_dataset, read_dataset
from geoid_core.errors import GeoidError
from geoid_core.fitting.views import block_centres, close_up, load_view, training_camera
from geoid_core.imaging import resize, sample, to_pil
from geoid_core.maths.rotations import Similarity
from tests.synthetic import arc, edit_json, psnr, shoot, write_dataset


@pytest.mark.parametrize("long_side", [320, 160, 101])
def test_all_layers_stay_aligned_through_undistortion_and_scaling(tmp_path, long_side):
    shots = [shoot(camera) for camera in arc(3, size=(320, 240), distortion=(0.15, -0.05, 0.004, 0, 0), cx=150.0)]
    write_dataset(tmp_path, shots)
    to_pil((~shots[0].ball)[None].float()).save(tmp_path / "mask.png")
    Image.open(tmp_path / "maps/roughness/00.png").resize((640, 480)).save(tmp_path / "maps/roughness/00.png")
    edit_json(tmp_path / "transforms.json", lambda t: t["frames"][0].update(mask_path="mask.png"))
    frame = read_dataset(tmp_path).frames[0]
    view = load_view(frame, training_camera(frame, Similarity(np.eye(4)), long_side), 1)

    assert max(view.camera.size) == long_side and not any(view.camera.distortion)
    truth = shoot(view.camera.resized((320, 240)))
    expected = resize(torch.cat([truth.photo, truth.maps]), view.camera.size)
    assert min(psnr(view.pixels[plane] / 255, expected[plane]) for plane in range(7)) > 29
    assert (view.mask != (resize(truth.ball[None].float(), view.camera.size)[0] < 0.5)).float().mean() < 0.004
    depth, known = (
        sample(truth.depth[None], block_centres(view.camera.size, view.surface.block))[0],
        view.surface.depth > 0,
    )
    assert known[depth > 0].float().mean() > 0.85  # outlines and the most grazing floor are left out
    assert (view.surface.depth / depth - 1)[known].abs().quantile(0.98) < 0.01


def test_a_dataset_without_maps_is_refused(capture):
    for path in (capture, capture / "images"):
        with pytest.raises(GeoidError, match=f"{path} has no material maps"):
            read_dataset(path)


def test_a_newer_format_is_refused(tmp_path, shots):
    edit_json(write_dataset(tmp_path, shots[:3]) / "transforms.json", lambda t: t["geoid"].update(format_version=2))
    with pytest.raises(GeoidError, match="format version 2"):
        read_dataset(tmp_path)


def test_the_one_dataset_in_this_folder_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(scene):
        (tmp_path / scene / "geoid/.geoid").mkdir(parents=True)
        (tmp_path / scene / "geoid/transforms.json").touch()
        return tmp_path / scene / "geoid/transforms.json"

    assert make("a") == find_dataset(None) == find_dataset(tmp_path / "a")
    make("b")
    with pytest.raises(GeoidError, match="a/geoid, b/geoid"):
        find_dataset(None)


def test_a_close_up_shows_the_subject_at_the_photos_own_sharpness(tmp_path):
    write_dataset(tmp_path, [shoot(camera) for camera in arc(3, size=(320, 240))])
    frame = read_dataset(tmp_path).frames[0]
    whole = training_camera(frame, Similarity(np.eye(4)), 160)
    view = load_view(frame, close_up(whole, frame.camera.size), 1)
    truth = shoot(view.camera)
    assert view.camera.size == whole.size and view.camera.fx == pytest.approx(2 * whole.fx)
    assert psnr(view.photo, truth.photo) > 40
    true_depth = sample(truth.depth[None], block_centres(view.camera.size, view.surface.block))[0]
    assert (view.surface.depth / true_depth - 1)[view.surface.confidence > 0].abs().median() < 0.002
    assert close_up(frame.camera, frame.camera.size) is None
