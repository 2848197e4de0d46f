import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from geoid_core.errors import GeoidError
from geoid_core.processing.capture.sources import read_capture
from geoid_core.processing.predictors.given_maps import GivenMaps
from geoid_core.runtime.cache import Cache


def given(capture):
    photos = read_capture(capture / "images", Cache(capture), 0).photos
    maps = GivenMaps(capture / "maps")
    maps.check(photos)
    return maps, photos


def test_maps_are_read_at_any_depth_and_a_channel_may_be_missing(capture, shots):
    shutil.rmtree(capture / "maps/metallicity")
    (capture / "maps/roughness/00.png").unlink()
    Image.fromarray(np.full((90, 120), 13107, np.uint16)).save(capture / "maps/roughness/00.tif")
    maps, photos = given(capture)
    assert maps.channels == ["albedo", "roughness"]
    assert torch.allclose(maps.predict(photos)[0][:3], shots[0].maps[:3], atol=0.003)
    assert torch.allclose(maps.predict(photos)[0][3], torch.tensor(0.2))


def test_every_bad_map_is_named(capture):
    (capture / "maps/albedo/01.png").unlink()
    Image.new("L", (50, 50)).save(capture / "maps/roughness/02.png")
    (capture / "maps/metallicity/03.png").write_bytes(b"")
    with pytest.raises(GeoidError, match=r"albedo/01 is missing, metallicity/03 cannot be read, roughness/02 is 50×50"):
        given(capture)
