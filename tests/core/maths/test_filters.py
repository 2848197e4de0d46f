import torch

from geoid_core.imaging import from_pil, resize, to_pil
from geoid_core.maths.filters import Guide, enlarge_maps, smooth_along_edges
from tests.synthetic import psnr


def test_enlarged_maps_are_sharper_than_bilinear(shots):
    shot = shots[0]
    small = resize(shot.maps, (48, 36))
    guided, bilinear = enlarge_maps(small, Guide(shot.photo)), resize(small, shot.camera.size)
    assert psnr(guided[:3], shot.maps[:3]) > psnr(bilinear[:3], shot.maps[:3]) + 8
    assert psnr(guided[3], shot.maps[3]) > psnr(bilinear[3], shot.maps[3]) + 2


def test_smoothing_stops_at_an_edge():
    guide, impulse = torch.zeros(2, 1, 20, 40)
    guide[..., 20:], impulse[0, 10, 18] = 1, 1
    smooth = smooth_along_edges(impulse, guide, reach=6, contrast=0.05)
    assert smooth[0, 10, 12] > 1e-3
    assert smooth[..., 20:].max() < 1e-6


def test_strips_of_an_eight_bit_photo_give_the_whole(shots):
    small, image = resize(shots[0].maps, (48, 36)), to_pil(shots[0].photo)
    parts = [enlarge_maps(small, Guide(image), slice(top, top + 45)) for top in range(0, 180, 45)]
    assert torch.allclose(torch.cat(parts, 1), enlarge_maps(small, Guide(from_pil(image))), atol=1e-5)
