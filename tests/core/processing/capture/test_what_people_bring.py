"""Videos, masks, folder layouts and photo formats, each made here with its right answer known."""

import json
import shutil
from fractions import Fraction

import av
import numpy as np
import OpenEXR
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image

from geoid_core.imaging import to_pil
from geoid_core.io.exr import write_exr
from geoid_core.io.lenses import Lens
from geoid_core.io.transforms_json import camera_entries
from geoid_core.maths.colour import SRGB_FROM_XYZ, srgb_to_linear
from geoid_core.processing.capture import developing
from geoid_core.processing.capture.left_out import Cause
from geoid_core.processing.capture.panoramas import panoramic_sizes
from geoid_core.processing.capture.sources import read_capture
from geoid_core.runtime.cache import Cache
from tests.core.processing.capture.test_lenses import write_text_model
from tests.synthetic import psnr

BT2020_FROM_SRGB = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
PQ, HLG = 16, 18


@pytest.fixture
def read(tmp_path):
    return lambda data, frames=4: read_capture(data, Cache(tmp_path / "cache"), frames)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def as_hdr(photo, transfer):
    """16-bit codes by ITU-R BT.2100, with white at 203 nits."""
    nits = 203 * srgb_to_linear(photo).permute(1, 2, 0).numpy() @ BT2020_FROM_SRGB.T
    if transfer == PQ:
        power = (nits / 10_000) ** 0.1593017578125
        codes = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = nits / 1000 * (nits @ [[0.2627], [0.678], [0.0593]] / 1000 + 1e-9) ** (-0.2 / 1.2)
        codes = np.where(
            scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-6)) + 0.55991073
        )
    return np.ascontiguousarray((codes * 65535).round(), np.uint16)


def write_video(path, images, display=None, **settings):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", 10, options={"crf": "8"}, width=images[0].width, height=images[0].height
        )
        if display:
            stream.set_display_rotation(*display)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for image in images:
            container.mux(stream.encode(image if isinstance(image, av.VideoFrame) else av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def likeness(capture, shots):
    return min(psnr(photo.pixels(), shot.photo) for photo, shot in zip(capture.photos, shots, strict=True))


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_hdr_video_comes_out_as_the_scene_looked(folder, shots, read, transfer):
    frames = [av.VideoFrame.from_ndarray(as_hdr(shot.photo, transfer), "rgb48le") for shot in shots[:3]]
    frames = [frame.reformat(format="yuv444p10le", dst_colorspace="BT2020", dst_color_range="MPEG") for frame in frames]
    write_video(folder / "IMG.MOV", frames, pix_fmt="yuv444p10le", color_trc=transfer, color_primaries=9, colorspace=9)
    assert likeness(read(folder), shots[:3]) > 32


def test_anamorphic_video_gets_square_pixels(folder, shots, read):
    write_video(
        folder / "a.m2ts",
        [to_pil(shot.photo).resize((180, 180)) for shot in shots[:3]],
        sample_aspect_ratio=Fraction(4, 3),
    )
    assert likeness(read(folder), shots[:3]) > 27


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_video_is_turned_and_mirrored_as_players_show_it(folder, shots, read, degrees, is_mirrored):
    shown = (to_pil(shot.photo.flip(2) if is_mirrored else shot.photo) for shot in shots[:3])
    write_video(folder / "a.mp4", [image.rotate(-degrees, expand=True) for image in shown], (degrees, is_mirrored))
    assert likeness(read(folder), shots[:3]) > 28


def test_video_that_says_it_is_a_panorama_is_one_in_any_shape(folder, shots, read):
    write_video(clip := folder / "a.mp4", [to_pil(shot.photo) for shot in shots[:3]])
    tags = {"Spherical": "true", "Stitched": "true", "StitchingSoftware": "a", "ProjectionType": "equirectangular"}
    xml = "".join(f"<GSpherical:{tag}>{value}</GSpherical:{tag}>" for tag, value in tags.items())
    content = b"uuid" + bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml.encode()  # Spherical Video V1
    box, data = (4 + len(content)).to_bytes(4, "big") + content, bytearray(clip.read_bytes())
    for parent in (b"moov", b"trak"):
        start = data.rindex(parent) - 4
        size = int.from_bytes(data[start : start + 4], "big")
        data[start : start + 4] = (size + len(box)).to_bytes(4, "big")
    clip.write_bytes(data[: start + size] + box + data[start + size :])
    assert panoramic_sizes(read(folder).photos) == {(240, 120)}


def test_a_cards_clips_are_found_and_a_broken_one_is_named(folder, shots, read):
    (card := folder / "DCIM/100GOPRO").mkdir(parents=True)
    for name, part in (("a.MP4", shots[:2]), ("b.MP4", shots[2:4])):
        write_video(card / name, [to_pil(shot.photo) for shot in part])
    (card / "c.MP4").write_bytes((card / "a.MP4").read_bytes()[:2000])
    capture = read(folder)
    assert likeness(capture, shots[:4]) > 28 and capture.left_out == [(Cause.UNREADABLE, ["DCIM/100GOPRO/c.MP4"])]


def test_a_long_clip_is_no_live_photo_and_what_lies_apart_is_named(folder, shots, read):
    (folder / "more").mkdir()
    for name, shot in zip(("a", "b", "c", "more/d"), shots, strict=False):
        to_pil(shot.photo).save(folder / f"{name}.jpg")
    write_video(folder / "a.mp4", [to_pil(shot.photo) for shot in shots[4:] for _ in range(12)])
    capture = read(folder)
    assert len(capture.photos) == 7 and capture.left_out == [(Cause.ELSEWHERE, ["more/d.jpg"])]


def test_a_trimmed_clips_hidden_frames_are_not_counted(folder, shots, read):
    write_video(folder.parent / "whole.mp4", [to_pil(shot.photo) for shot in shots])
    with av.open(str(folder.parent / "whole.mp4")) as whole, av.open(str(folder / "cut.mp4"), "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in (packet for packet in whole.demux() if packet.size):
            hidden = round(0.4 / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - hidden, packet.dts - hidden, stream
            cut.mux(packet)
    assert likeness(read(folder), shots[4:]) > 28


@pytest.mark.parametrize(("stills", "photos"), [(0, 4), (1, 4), (3, 7)])
def test_clips_are_one_capture_with_the_stills_beside_them(folder, shots, read, stills, photos):
    for name, part in (("a.mp4", shots[:2]), ("b.mov", shots[2:4])):
        write_video(folder / name, [to_pil(shot.photo) for shot in part])
    for index in range(stills):
        to_pil(shots[4 + index].photo).save(folder / f"IMG_{index}.jpg")
    if stills == 3:
        shutil.copy(folder / "b.mov", folder / "IMG_0.MOV")  # a Live Photo
    capture = read(folder)
    assert len(capture.photos) == photos and capture.left_out == [(Cause.COVER, ["IMG_0.jpg"])] * (stills == 1)


@pytest.mark.parametrize(
    "name",
    [
        "masks/{}.png.png",
        "masks/{}.TIF",
        "masks/{}.png.mask.png",
        "images/{}.png.mask.png",
        "images/{}_mask.bmp",
        "images/dynamic_mask_{}.png",
    ],
)
@pytest.mark.parametrize("has_cameras", [False, True])
def test_masks_are_found_and_are_not_photos(capture, shots, read, name, has_cameras):
    (capture / "masks").mkdir()
    if not has_cameras:
        (capture / "transforms.json").unlink()
    for index, shot in enumerate(shots):
        to_pil((shot.ball if "dynamic" in name else ~shot.ball)[None].float()).save(
            capture / name.format(f"{index:02}")
        )
    photos = sorted(read(capture).photos, key=lambda photo: photo.name)
    assert all(torch.equal(photo.mask(photo.size), ~shot.ball) for photo, shot in zip(photos, shots, strict=True))
    assert not any(photo.transparent for photo in photos)


@pytest.mark.parametrize(("dark", "bright"), [(0, 255), (0, 1), (2, 250)])
def test_a_turntables_masks_leave_nothing_round_the_object(capture, shots, read, dark, bright):
    (capture / "Masks").mkdir()
    for index, shot in enumerate(shots):
        to_pil(torch.where(shot.ball[None], bright, dark) / 255).save(capture / f"Masks/{index:02}.png")
    photo = min(read(capture).photos, key=lambda photo: photo.name)
    assert np.array_equal(np.array(photo.alpha()) > 0, shots[0].ball) and not photo.pixels()[:, ~shots[0].ball].any()


@pytest.mark.parametrize("layout", ["nerf", "tensoir"])
def test_benchmark_folders_keep_their_splits(folder, shots, read, layout):
    for split, views in (("train", range(5)), ("val", [5]), ("test", [6, 7])):
        frames, angle = [], 2 * np.arctan(120 / shots[0].camera.fx)
        for view in views:
            stem = folder / (f"{split}/r_{view}" if layout == "nerf" else f"{split}_{view:03}/rgba_sunset_000")
            stem.parent.mkdir(exist_ok=True)
            to_pil(shots[view].photo).save(f"{stem}.png")
            matrix = camera_entries(shots[view].camera)["transform_matrix"]
            frames.append({"file_path": f"./{split}/r_{view}", "transform_matrix": matrix})
            about = {"cam_angle_x": angle, "cam_transform_mat": ",".join(map(str, np.ravel(matrix)))}
            stem.with_name("metadata.json").write_text(json.dumps(about))
        if layout == "nerf":
            (folder / f"transforms_{split}.json").write_text(json.dumps({"camera_angle_x": angle, "frames": frames}))
    capture = read(folder)
    assert {split: len(files) for split, files in capture.splits.items()} == {"train": 5, "val": 1, "test": 2}
    held = capture.cameras[[photo.path for photo in capture.photos].index(capture.splits["val"][0])]
    assert torch.allclose(held.to_vector(), shots[5].camera.to_vector(), atol=1e-5)


def test_cameras_fit_photos_of_which_only_shrunken_copies_are_left(capture, shots, read):
    for photo in (capture / "images").rename(capture / "images_2").iterdir():
        Image.open(photo).reduce(2).save(photo)
    found = read(capture)
    assert len(found.photos) == 8 and found.cameras[0].fx == pytest.approx(shots[0].camera.fx / 2)


def test_a_cameras_subfolders_and_raw_beside_jpeg(folder, shots, read):
    for index, shot in enumerate(shots[:4]):
        (place := folder / f"DCIM/10{index // 2}CANON").mkdir(parents=True, exist_ok=True)
        to_pil(shot.photo).save(place / f"{index}.JPG")
        (place / f"{index}.CR3").touch()
    capture = read(folder)
    assert len(capture.photos) == 4 and not capture.left_out


@pytest.mark.parametrize("photos", ["images_4", "Images", "input"])
def test_a_text_model_as_people_leave_it(folder, shots, read, photos):
    camera = shots[0].camera.resized((960, 720))
    write_text_model(
        folder, Lens("PINHOLE", camera.size, (camera.fx, camera.fy, 480, 360)), [shot.camera for shot in shots[:4]]
    )
    images = folder / "sparse/images.txt"
    images.write_text(images.read_text().replace(" 1 0", " 1 IMG (1) 0").replace(".png\n\n", ".JPG\r\n5 5 1\r\n"))
    (folder / "sparse/points3D.txt").write_text("1 0 0 0 9 9 9 0.5 1 0 2 0 3 0 4 0 5 0\n")  # image 5 was deleted
    (folder / photos).mkdir()
    for index in range(4):
        to_pil(shots[index].photo).save(folder / f"{photos}/IMG (1) {index:02}.png")
    capture = read(folder)
    assert len(capture.photos) == 4
    for photo, camera in zip(capture.photos, capture.cameras, strict=True):
        assert torch.allclose(camera.to_vector(), shots[int(photo.name[-6:-4])].camera.to_vector(), atol=1e-5)


def write_dng(path, photo):
    matrix = [part for value in SRGB_FROM_XYZ.flat for part in (round(value * 10_000), 10_000)]
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (50721, "2i", 9, matrix), (50728, "2I", 3, (1, 1) * 3), (50778, "H", 1, 21)]
    pixels = (srgb_to_linear(photo).permute(1, 2, 0).numpy() * 65535).round().astype(np.uint16)
    tifffile.imwrite(path, pixels, photometric=34892, planarconfig="contig", extratags=tags, metadata=None)


def write_pq_heif(path, photo):
    colours = {"color_primaries": 9, "transfer_characteristics": PQ, "matrix_coefficients": 9, "full_range_flag": 1}
    pixels = as_hdr(photo, PQ)
    pillow_heif.from_bytes("RGB;16", (240, 180), pixels.tobytes()).save(path, quality=95, chroma=444, **colours)


def write_pq_avif(path, photo):
    frame = av.VideoFrame.from_ndarray(as_hdr(photo, PQ), "rgb48le")
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libsvtav1", options={"crf": "2"}, width=240, height=180, pix_fmt="yuv420p10le")
        stream.codec_context.color_trc, stream.codec_context.color_primaries, stream.codec_context.colorspace = PQ, 9, 9
        container.mux(
            stream.encode(frame.reformat(format=stream.pix_fmt, dst_colorspace="BT2020", dst_color_range="MPEG"))
        )
        container.mux(stream.encode())


def test_an_hdr_avif_is_not_taken_as_srgb(folder, shots, read):
    for index, shot in enumerate(shots[:3]):
        write_pq_avif(folder / f"{index}.avif", shot.photo)
    assert likeness(read(folder), shots[:3]) > 27


def test_an_exr_that_stores_only_a_box_keeps_its_frame(folder, shots, read):
    for index, shot in enumerate(shots[:3]):
        box = srgb_to_linear(shot.photo)[:, 20:150, 30:200].numpy().copy()
        corners = np.array([[0, 0], [239, 179], [30, 20], [199, 149]], np.int32)
        header = {"type": OpenEXR.scanlineimage, "displayWindow": (*corners[:2],), "dataWindow": (*corners[2:],)}
        channels = dict(zip(("rgba.red", "rgba.green", "rgba.blue"), box, strict=True))
        OpenEXR.File(header, channels).write(str(folder / f"{index}.exr"))
    assert psnr(read(folder).photos[0].pixels()[:, 20:150, 30:200], shots[0].photo[:, 20:150, 30:200]) > 35


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".DNG", write_dng),
        (".HIF", write_pq_heif),
        (".exr", lambda path, photo: write_exr(path, srgb_to_linear(photo))),
    ],
)
def test_raw_pq_and_linear_photos(folder, shots, read, suffix, write):
    for index, shot in enumerate(shots[:3]):
        write(folder / f"{index}{suffix}", shot.photo)
    (folder / f"9{suffix}").write_bytes(b"damaged")
    capture = read(folder)
    assert likeness(capture, shots[:3]) > 35 and capture.left_out == [(Cause.UNREADABLE, [f"9{suffix}"])]


def test_a_huge_photo_is_shrunk_and_a_larger_one_is_named(capture, read, monkeypatch):
    monkeypatch.setattr(developing, "KEPT_PIXELS", 240 * 180)
    Image.open(capture / "images/00.png").resize((480, 360)).save(capture / "images/00.png")
    Image.new("1", (17_000, 16_000)).save(capture / "images/huge.png")
    found = read(capture / "images")
    assert {photo.size for photo in found.photos} == {(240, 180)} and found.left_out == [
        (Cause.TOO_LARGE, ["huge.png"])
    ]
