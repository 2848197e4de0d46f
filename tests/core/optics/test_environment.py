import cv2
import numpy as np
import OpenEXR
import pytest
import torch
from PIL import Image

from geoid_core.errors import GeoidError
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
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 50000 +X 100000\n", "100000 pixels wide"),
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 64 +X 64\n", "twice as wide"),
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 32 +X 64\n\x02\x02", "damaged"),
        (b"v/1\x01\x02\x00\x00\x00junk", "damaged"),
    ],
)
def test_what_is_no_panorama_is_named(tmp_path, content, cause):
    (tmp_path / "a.hdr").write_bytes(content)
    with pytest.raises(GeoidError, match=cause):
        read_environment(tmp_path / "a.hdr")
