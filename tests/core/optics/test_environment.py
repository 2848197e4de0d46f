import io
import struct

import cv2
import numpy as np
import OpenEXR
import pytest
import tifffile
import torch
from PIL import Image

from geoid_core.errors import GeoidError
from geoid_core.maths.colour import SRGB_FROM_XYZ
from geoid_core.maths.panorama import texel_directions
from geoid_core.optics.environment import read_environment


def write_exr(path, pixels):
    OpenEXR.File({}, {"RGB": np.ascontiguousarray(pixels, np.float32)}).write(str(path))
    return path


def test_three_formats_give_the_same_light(tmp_path):
    pixels = np.tile(np.float32([0.5, 0.25, 0.0625]), (16, 32, 1))
    cv2.imwrite(str(tmp_path / "a.hdr"), pixels[..., ::-1])
    Image.new("RGB", (32, 16), (188, 137, 71)).save(tmp_path / "a.png")
    for path in (tmp_path / "a.hdr", tmp_path / "a.png", write_exr(tmp_path / "a.exr", pixels)):
        assert torch.allclose(read_environment(path), torch.tensor(pixels).permute(2, 0, 1), atol=0.005)


def test_bad_texels_are_mended(tmp_path):
    pixels = np.ones((16, 32, 3))
    pixels[0, :4, 0] = -3, np.nan, np.inf, 500
    assert read_environment(write_exr(tmp_path / "a.exr", pixels))[0, 0, :5].tolist() == [0, 0, 500, 500, 1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"hello", "is not an .hdr"),
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 50000 +X 100000\n", "the most is 20000×10000"),
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 64 +X 64\n", "twice as wide"),
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 32 +X 64\n\x02\x02", "damaged"),
        (b"v/1\x01\x02\x00\x00\x00junk", "damaged"),
    ],
)
def test_what_is_no_panorama_is_named(tmp_path, content, cause):
    (tmp_path / "a.hdr").write_bytes(content)
    with pytest.raises(GeoidError, match=cause):
        read_environment(tmp_path / "a.hdr")


def the_sky():
    """Blue over brown, with a sun a quarter of the way across."""
    pixels = np.empty((16, 32, 3), np.float32)
    pixels[:8], pixels[8:], pixels[2:4, 8:10] = (0.2, 0.4, 0.9), (0.3, 0.2, 0.1), (800, 500, 200)
    return pixels


def assert_is_the_sky(path):
    assert np.allclose(read_environment(path).permute(1, 2, 0), the_sky(), rtol=0.04, atol=0.01)


@pytest.mark.parametrize(
    ("header", "stored"),
    [
        ("#?RGBE\n\n-Y 16 +X 32", the_sky()),
        ("#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n+Y 16 -X 32", the_sky()[::-1, ::-1]),
        ("#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n+X 32 +Y 16", the_sky()[::-1].swapaxes(0, 1)),
        ("#?RADIANCE\nFORMAT=32-bit_rle_xyze\n\n-Y 16 +X 32", the_sky() @ np.linalg.inv(SRGB_FROM_XYZ).T),
    ],
)
def test_radiance_variants(tmp_path, header, stored):
    usual = cv2.imencode(".hdr", np.ascontiguousarray(stored[..., ::-1], np.float32))[1].tobytes()
    (tmp_path / "a.hdr").write_bytes(header.encode() + usual[usual.index(b"\n", usual.index(b"-Y")) :])
    assert_is_the_sky(tmp_path / "a.hdr")


@pytest.mark.parametrize("main", ["", "ViewLayer.Combined."])
def test_an_exrs_main_layer_is_taken_in_its_own_primaries(tmp_path, main):
    aces_from_srgb = np.float32([[0.4397, 0.3830, 0.1773], [0.0898, 0.8134, 0.0968], [0.0175, 0.1115, 0.8709]])
    planes = {main + name: (the_sky() @ aces_from_srgb.T)[..., k].copy() for k, name in enumerate("RGB")}
    planes |= {f"ViewLayer.AO.{name}": np.ones((16, 32), np.float32) for name in "RGB"}
    header = {"chromaticities": (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)}
    OpenEXR.File(header, planes).write(str(tmp_path / "a.exr"))
    assert_is_the_sky(tmp_path / "a.exr")


def test_float_tiffs(tmp_path):
    tifffile.imwrite(tmp_path / "half.tif", the_sky().astype(np.float16), photometric="rgb")
    cv2.imwrite(str(tmp_path / "lzw.tif"), the_sky()[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 5])
    assert_is_the_sky(tmp_path / "half.tif")
    assert_is_the_sky(tmp_path / "lzw.tif")


def test_an_ultra_hdr_jpeg_gets_its_sun_back(tmp_path):
    def jpeg(grey, **options):
        Image.fromarray(grey).save(encoded := io.BytesIO(), "jpeg", quality=100, **options)
        return encoded.getvalue()

    gains = np.zeros((16, 32), np.uint8)
    gains[:8, :8] = 255
    gain_map = jpeg(gains, xmp=b'<x hdrgm:GainMapMax="6" hdrgm:OffsetSDR="0" hdrgm:OffsetHDR="0"/>')
    primary = jpeg(np.full((16, 32), 255, np.uint8), xmp=b'<x hdrgm:Version="1.0"/>')
    # A multi-picture index of the two, whose offsets count from its own start.
    entries = struct.pack("<IIIHHIIIHH", 0x30000, 0, 0, 0, 0, 0, len(gain_map), len(primary) + 68, 0, 0)
    index = b"II*\0" + struct.pack("<IHHHIIHHIII", 8, 2, 0xB001, 4, 1, 2, 0xB002, 7, 32, 38, 0) + entries
    (tmp_path / "a.jpg").write_bytes(primary[:2] + b"\xff\xe2\x00\x4cMPF\0" + index + primary[2:] + gain_map)
    radiance = read_environment(tmp_path / "a.jpg")
    assert [float(radiance[0, 3, 3]), float(radiance[0, 12, 20])] == pytest.approx([64, 1], rel=0.03)


def test_a_sky_alone_gets_a_dark_ground(tmp_path):
    radiance = read_environment(write_exr(tmp_path / "a.exr", the_sky()[:8]))
    assert (
        np.allclose(radiance[:, :8].permute(1, 2, 0), the_sky()[:8])
        and 0 < radiance[:, 8:].max() < 0.1 * radiance[:, :8].mean()
    )


@pytest.mark.parametrize("kind", ["openexr", "strip", "cross"])
def test_cube_maps_whose_colour_is_the_direction(tmp_path, kind):
    down, right = np.mgrid[-1:1:33j, -1:1:33j][:, :-1, :-1] + 1 / 32
    one = np.ones_like(right)
    # The faces of +X, −X, +Y, −Y, +Z and −Z, as OpenGL lays them out. OpenEXR's are their mirror images.
    right = -right if kind == "openexr" else right
    faces = [
        (one, -down, -right),
        (-one, -down, right),
        (right, one, down),
        (right, -one, -down),
        (right, -down, one),
        (-right, -down, -one),
    ]
    if kind == "openexr":
        faces[2:4] = (-right, one, -down), (-right, -one, down)
    x, x_, y, y_, z, z_ = (1 + np.stack(face, -1) / np.linalg.norm(face, axis=0)[..., None] for face in faces)
    rows = {"openexr": [[x], [x_], [y], [y_], [z], [z_]], "strip": [[x, x_, y, y_, z, z_]]}
    rows["cross"] = [[0 * x, y, 0 * x, 0 * x], [x_, z, x, z_], [0 * x, y_, 0 * x, 0 * x]]
    pixels = np.vstack([np.hstack(row) for row in rows[kind]]).astype(np.float32)
    OpenEXR.File({"envmap": OpenEXR.ENVMAP_CUBE} if kind == "openexr" else {}, {"RGB": pixels}).write(
        str(tmp_path / "a.exr")
    )
    forward, left, up = texel_directions((128, 64)).unbind(-1)
    expected = 1 + torch.stack([left if kind == "openexr" else -left, up, forward])
    assert (read_environment(tmp_path / "a.exr") - expected).abs().max() < 0.05


def test_an_ordinary_photo_is_no_cross(tmp_path):
    with pytest.raises(GeoidError, match="twice as wide"):
        read_environment(write_exr(tmp_path / "a.exr", np.random.default_rng(0).random((48, 64, 3))))
