import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from geoid_core.errors import GeoidError
from geoid_core.io.photos import MaskFile, Photo

ORANGE = (200, 120, 40)


def opened(path, image, **options):
    image.save(path, **options)
    return Photo.open(path, path.name)


@pytest.mark.parametrize(
    ("mode", "name"), [("RGB", "a.heic"), ("RGB", "a.webp"), ("RGBA", "a.png"), ("P", "a.png"), ("CMYK", "a.jpg")]
)
def test_colour_modes_and_formats(tmp_path, mode, name):
    image = Image.new("RGB", (64, 48), ORANGE)
    photo = opened(tmp_path / name, image.quantize() if mode == "P" else image.convert(mode))
    assert np.allclose(photo.image().getpixel((9, 9)), ORANGE, atol=4)
    assert not photo.masked


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_are_scaled(tmp_path, name):
    photo = opened(tmp_path / name, Image.fromarray(np.full((8, 8), 16448, np.uint16)))
    assert photo.image().getpixel((0, 0)) == (64, 64, 64)


def test_a_wide_gamut_profile_is_converted(tmp_path):
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    display_p3 = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, primary in display_p3.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in primary))
    # sRGB's pure red, in Display P3.
    photo = opened(tmp_path / "a.png", Image.new("RGB", (8, 8), (234, 51, 35)), icc_profile=bytes(profile))
    assert np.allclose(photo.image().getpixel((0, 0)), (255, 0, 0), atol=6)


def test_orientation_turns_the_photo_and_its_alpha(tmp_path):
    stored = Image.new("RGBA", (40, 20), (255, 255, 255, 255))
    stored.paste((255, 255, 255, 0), (0, 0, 10, 20))
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = opened(tmp_path / "a.png", stored, exif=exif)
    top = (torch.arange(40) < 10)[:, None].expand(40, 20)
    assert torch.equal(photo.pixels()[0] > 0.5, ~top)
    assert torch.equal(photo.mask((20, 40)), ~top)
    assert not photo.image().getexif()


def test_a_huge_photo_is_refused_from_its_header(tmp_path):
    Image.new("1", (17000, 16000)).save(tmp_path / "a.png")
    with pytest.raises(GeoidError, match="megapixels"):
        Photo.open(tmp_path / "a.png", "a.png")


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_grey_photos(tmp_path, mode):
    image = Image.new("RGBA", (8, 8), (90, 90, 90, 255))
    image.putpixel((7, 7), (90, 90, 90, 0))
    photo = opened(tmp_path / "a.png", image.convert(mode))
    assert photo.image().getpixel((0, 0)) == (90, 90, 90) and photo.masked == (mode == "LA")


def test_sixteen_bit_colour_is_scaled(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((8, 8, 3), np.multiply(ORANGE[::-1], 257), np.uint16))
    assert Photo.open(tmp_path / "a.png", "a.png").image().getpixel((0, 0)) == ORANGE


def test_a_mask_file_turns_with_its_jpeg_and_a_mirrored_one_is_refused(tmp_path):
    mask, exif = Image.new("L", (40, 20), 255), Image.Exif()
    mask.paste(0, (0, 0, 10, 20))
    mask.save(tmp_path / "mask.png")
    exif[0x0112] = 6
    photo = replace(opened(tmp_path / "a.jpg", mask, exif=exif), mask_file=MaskFile(tmp_path / "mask.png"))
    assert torch.equal(photo.mask((20, 40)), photo.pixels()[0] > 0.5) and not photo.mask((20, 40))[0].any()
    with pytest.raises(GeoidError, match="mirrored"):
        replace(photo, orientation=5).mask((20, 40))


def test_lenses_are_told_apart(tmp_path):
    photos = []
    for millimetres in (26, 26, 77):
        exif = Image.Exif()
        exif[0x8769] = {0x920A: millimetres / 5, 0xA405: millimetres}
        photos.append(opened(tmp_path / "a.jpg", Image.new("RGB", (8, 8)), exif=exif))
    assert photos[0].lens == photos[1].lens != photos[2].lens and photos[2].focal_35mm == 77


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_a_square_photos_mask_turns_with_it(tmp_path, orientation):
    mask, exif = Image.new("L", (32, 32), 255), Image.Exif()
    mask.paste(0, (0, 0, 8, 32))
    mask.save(tmp_path / "mask.png")
    exif[0x0112] = orientation
    photo = replace(opened(tmp_path / "a.jpg", mask, exif=exif), mask_file=MaskFile(tmp_path / "mask.png"))
    assert torch.equal(photo.mask((32, 32)), photo.pixels()[0] > 0.5)


@pytest.mark.parametrize(("mode", "name"), [("RGBA", "a.png"), ("RGBA", "a.tif"), ("LA", "a.png"), ("P", "a.png")])
def test_what_was_erased_stays_hidden(tmp_path, mode, name):
    image = Image.new("RGBA", (16, 16), (*ORANGE, 255))
    image.paste((250, 250, 250, 0), (0, 0, 8, 16))
    pixels = opened(tmp_path / name, image.quantize() if mode == "P" else image.convert(mode)).pixels()
    assert not pixels[..., :8].any() and pixels[0, :, 8:].min() > 0.5
