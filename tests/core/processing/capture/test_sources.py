import json
import math
import shutil

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from geoid_core.errors import GeoidError
from geoid_core.imaging import to_pil
from geoid_core.io import colmap_model
from geoid_core.io.lenses import load_pycolmap
from geoid_core.io.renders import record_render
from geoid_core.io.transforms_json import camera_entries
from geoid_core.processing.capture.left_out import Cause
from geoid_core.processing.capture.sources import find_source, read_capture
from geoid_core.runtime.cache import Cache
from tests.synthetic import edit_json


@pytest.fixture
def read(tmp_path):
    return lambda data, frames=4: read_capture(data, Cache(tmp_path / "cache"), frames)


def assert_cameras(capture, shots, count=None):
    assert len(capture.photos) == (count or len(shots))
    for photo, camera in zip(capture.photos, capture.cameras, strict=True):
        assert torch.allclose(camera.to_vector(), shots[int(photo.name[:2])].camera.to_vector(), atol=1e-5)


def test_litter_is_ignored_and_broken_photos_are_named(capture, read, capsys):
    images = capture / "images"
    for name in (".DS_Store", "._00.png", "Thumbs.db", "00.xmp", "empty [bold].jpg"):
        (images / name).touch()
    (images / "01.png").write_bytes((images / "01.png").read_bytes()[:4000])
    Image.open(images / "02.png").save(images / "cut.heic")
    (images / "cut.heic").write_bytes((images / "cut.heic").read_bytes()[:2000])
    Image.open(images / "02.png").save(images / "profile.jpg", icc_profile=b"damaged")
    shutil.copy(images / "02.png", images / "copy.PNG")
    assert [photo.name for photo in read(images).photos] == [f"0{k}.png" for k in (0, 2, 3, 4, 5, 6, 7)]
    said = capsys.readouterr().out
    assert all(name in said for name in ("empty [bold].jpg", "01.png", "copy.PNG", "cut.heic", "profile.jpg"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_transforms_from_windows_and_blender(capture, shots, read, encoding):
    frames = json.loads((capture / "transforms.json").read_text())["frames"]
    content = {
        "camera_angle_x": 2 * math.atan(120 / frames[0]["fl_x"]),
        "frames": [
            {"file_path": ".\\" + f["file_path"][:-4].replace("/", "\\"), "transform_matrix": f["transform_matrix"]}
            for f in frames
        ],
    }
    (capture / "transforms.json").write_text(json.dumps(content), encoding)
    (capture / "images/03.png").unlink()
    assert_cameras(read(capture), shots, 7)


def test_a_camera_of_stored_pixels_follows_the_exif_orientation(capture, shots, read):
    exif = Image.Exif()
    exif[0x0112] = 8
    Image.open(capture / "images/00.png").rotate(-90, expand=True).save(capture / "images/00.png", exif=exif)
    edit_json(
        capture / "transforms.json", lambda t: t["frames"][0].update(camera_entries(shots[0].camera.turned_clockwise()))
    )
    assert_cameras(read(capture), shots)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"camera_model": "ORTHOPHOTO"}, "ORTHOPHOTO is not a model of one lens"),
        ({"fl_x": None}, "has no 'fl_x'"),
        ({"fl_x": float("nan")}, "finite"),
        ({"transform_matrix": np.ones((4, 4)).tolist()}, "not a rotation"),
        ({"w": 500}, "240×180, but its camera is 500×180"),
        ({"mask_path": "gone.png"}, r"gone\.png does not exist"),
    ],
)
def test_bad_cameras_are_refused_with_the_cause(capture, read, change, cause):
    edit_json(capture / "transforms.json", lambda t: t["frames"][2].update(change))
    with pytest.raises(GeoidError, match=cause):
        read(capture)


@pytest.mark.parametrize("as_text", ["0", "1"])
def test_the_largest_colmap_model_is_used(capture, shots, read, capsys, as_text):
    (capture / "transforms.json").unlink()
    colmap = load_pycolmap()
    for name, count in (("0", 3), ("1", 7)):
        model = colmap.Reconstruction()
        model.add_camera_with_trivial_rig(colmap_model.to_colmap(shots[0].camera.resized((480, 360)), 1, exact=True))
        for view in range(count):
            image = colmap.Image(name=f"{view:02}.png", camera_id=1, image_id=view + 1)
            model.add_image_with_trivial_frame(image, colmap.Rigid3d(shots[view].camera.camera_from_world[:3]))
        (folder := capture / "sparse" / name).mkdir(parents=True)
        (model.write_text if name == as_text else model.write_binary)(folder)
    assert_cameras(read(capture), shots, 7)
    assert "not in the COLMAP model): 07.png" in capsys.readouterr().out


def test_video_gives_sharp_upright_frames(tmp_path, shots, read):
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, options={"crf": "12"}, width=180, height=240)
        stream.set_display_rotation(90)
        for shot in shots[:4]:
            for blur in (3, 0, 2):
                image = to_pil(shot.photo).filter(ImageFilter.GaussianBlur(blur)).rotate(-90, expand=True)
                container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    photos = read(tmp_path / "clip.mp4").photos
    assert [photo.name for photo in photos] == [f"frame_{index:06}.jpg" for index in (1, 4, 7, 10)]
    assert (photos[1].pixels() - shots[1].photo).abs().mean() < 0.02
    assert len(read(tmp_path / "clip.mp4", frames=100).photos) == 12


def test_what_is_no_capture_is_refused(tmp_path, read):
    (tmp_path / "clip.mp4").write_text("not a video")
    with pytest.raises(GeoidError, match="cannot be read as a video"):
        read(tmp_path / "clip.mp4")
    (tmp_path / "empty").mkdir()
    with pytest.raises(GeoidError, match="no photos"):
        read(tmp_path / "empty")


def test_renders_beside_the_photos_are_not_photos(capture, read):
    images = capture / "images"
    for name in ("00000.png", "00001.png"):
        Image.new("RGB", (240, 180)).save(images / name)
        record_render(images / name)
    (images / "01.png").replace(images / "00001.png")  # a photo has taken this render's place
    found = read(images)
    assert len(found.photos) == 8 and found.left_out == [(Cause.RENDER, ["00000.png"])]


def test_renders_beside_a_video_leave_it_the_source(tmp_path):
    for name in ("00000.png", "video.mp4"):
        (tmp_path / name).touch()
        record_render(tmp_path / name)
    (tmp_path / "walk.mov").touch()
    assert find_source(tmp_path) == tmp_path / "walk.mov"


def test_a_list_of_training_photos_that_matches_nothing_stops_processing(capture, read):
    edit_json(capture / "transforms.json", lambda t: t.update(train_filenames=["photos/00.png"]))
    with pytest.raises(GeoidError, match=r"train_filenames .* photos/00\.png"):
        read(capture)
