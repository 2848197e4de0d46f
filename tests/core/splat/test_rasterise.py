import inspect
from functools import partial

import gsplat
import pytest
import torch
from gsplat.cuda import _torch_impl as oracle

from geoid_core.fitting.ssim import ssim, ssim_plainly
from geoid_core.maths import harmonics
from geoid_core.splat import rasterise
from geoid_core.splat.cpu.features import Features
from geoid_core.splat.cpu.project import Project
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import features_plainly
from geoid_core.splat.rasterise import Ellipsoids
from geoid_core.splat.reference import rasterise_plainly
from tests.synthetic import look_at

CAMERA = look_at([2, 1, 1], size=(45, 37), cx=20.0, fy=44.0)


def random_splats(seed, count=150, size=0.3):
    """Some lie behind the camera or beside the picture, and some are opaque enough to be capped."""
    torch.manual_seed(seed)
    shape = (
        torch.randn(count, 3),
        torch.randn(count, 4),
        size * torch.rand(count, 3),
        (1.2 * torch.rand(count)).clamp(max=1),
    )
    return [part.requires_grad_() for part in (*shape, torch.rand(count, 5))]


def outputs_and_gradients(draw, inputs):
    image = draw(Ellipsoids(*inputs[:4]), inputs[4], CAMERA)
    upstream = torch.randn(image.shape, generator=torch.Generator().manual_seed(0)).to(image)
    return [value.detach().cpu() for value in (image, *torch.autograd.grad(image, inputs, upstream))]


@pytest.mark.parametrize(("seed", "size"), [(0, 0.3), (1, 0.03), (2, 1.0)])
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_back_ends_match_the_plain_twin(seed, size, device):
    inputs = random_splats(seed, size=size)
    ours = outputs_and_gradients(lambda *a: rasterise.rasterise(*a).image, [part.to(device) for part in inputs])
    for value, expected in zip(ours, outputs_and_gradients(rasterise_plainly, inputs), strict=True):
        assert (value - expected).norm() < (1e-3 if device == "cpu" else 2e-2) * expected.norm()


def test_absgrad_is_the_sum_of_each_pixels_gradient():
    ellipsoids = Ellipsoids(
        torch.tensor([[0, 0, 0.25]], requires_grad=True), torch.eye(4)[:1], torch.full((1, 3), 0.1), torch.tensor([0.5])
    )
    result = rasterise.rasterise(ellipsoids, torch.ones(1, 1), CAMERA)
    result.image[0].sum().backward()
    slopes = [float(result.image[0].detach().diff(dim=axis).abs().sum()) for axis in (1, 0)]
    assert result.absgrad()[0].tolist() == pytest.approx(slopes, rel=0.08)


def test_nothing_to_draw_gives_an_empty_picture():
    image = rasterise.rasterise(Ellipsoids(*random_splats(0, count=0)[:4]), torch.zeros(0, 3), CAMERA).image
    assert image.shape == (4, 37, 45) and not image.any()


def test_projection_is_gsplats():
    means, quats, scales = (part.detach() for part in random_splats(3)[:3])
    view, lens = (torch.tensor(matrix).float()[None] for matrix in (CAMERA.camera_from_world, CAMERA.intrinsics))
    covariances = oracle._quat_scale_to_covar_preci(quats, scales, compute_preci=False)[0]
    radii, centres, depths, conics, _ = oracle._fully_fused_projection(means, covariances, view, lens, *CAMERA.size)
    ellipses, ours = Project.apply(means, quats, scales, CAMERA)
    seen = radii[0] > 0
    assert torch.equal(ours > 0, seen)
    assert torch.allclose(ellipses[seen], torch.cat([centres, conics], 2)[0, seen], rtol=1e-3, atol=1e-4)
    assert torch.allclose(ours[seen], depths[0, seen], atol=1e-5)


def test_the_cuda_calls_fit_gsplats_signatures(monkeypatch):
    calls, centres = {}, torch.zeros(1, 150, 2)
    centres.absgrad = torch.ones(1, 150, 2)
    results = {
        "fully_fused_projection": (None, centres, None, None, None),
        "isect_tiles": (None, None, None),
        "isect_offset_encode": None,
        "rasterize_to_pixels": (torch.zeros(1, 37, 45, 5), torch.ones(1, 37, 45, 1)),
    }

    def record(name, signature, *args, **kwargs):
        calls[name] = signature.bind(*args, **kwargs).arguments
        return results[name]

    for name in results:
        monkeypatch.setattr(gsplat, name, partial(record, name, inspect.signature(getattr(gsplat, name))))
    inputs = random_splats(0)
    result = rasterise.with_gsplat(Ellipsoids(*inputs[:4]), inputs[4], CAMERA, slice(None))
    projection, blending = calls["fully_fused_projection"], calls["rasterize_to_pixels"]
    assert all(projection[name] is value for name, value in zip(("means", "quats", "scales"), inputs, strict=False))
    assert (projection["viewmats"].shape, projection["Ks"].shape) == ((1, 4, 4), (1, 3, 3))
    assert (calls["isect_tiles"]["tile_width"], blending["image_height"], blending["absgrad"]) == (3, 37, True)
    assert result.image.shape == (6, 37, 45) and result.image[5].all() and result.absgrad().shape == (150, 2)


def test_strips_are_the_rows_of_the_whole():
    *shape, features = random_splats(2, size=1.0)
    whole, *parts = (
        rasterise.rasterise(Ellipsoids(*shape), features, CAMERA, rows).image
        for rows in (slice(None), slice(0, 11), slice(11, 37))
    )
    assert torch.allclose(torch.cat(parts, 1), whole, atol=1e-4)


def test_harmonics_are_gsplats():
    directions, coefficients = harmonics.sphere_directions(50), torch.randn(50, 16, 3)
    ours = harmonics.CONSTANT * coefficients[:, 0] + (
        harmonics.basis(directions, 15)[..., None] * coefficients[:, 1:]
    ).sum(1)
    assert torch.allclose(ours, oracle._spherical_harmonics(3, directions, coefficients), atol=1e-5)


def test_ssim_matches_its_plain_twin():
    image = torch.rand(3, 23, 31, requires_grad=True)
    target = (image + 0.2 * torch.randn_like(image)).detach()
    ours, plain = ssim(image, target), ssim_plainly(image, target)
    assert torch.allclose(ours, plain, atol=1e-5) and 0.3 < ours < 0.9
    assert torch.allclose(*(torch.autograd.grad(value, image)[0] for value in (ours, plain)), atol=1e-6)


@pytest.mark.parametrize("harmonic_count", [0, 8, 15])
def test_features_match_their_plain_twin(harmonic_count):
    shapes = (3,), (4,), (2,), (), (3,), (harmonic_count, 3), (5,)
    gaussians = Gaussians(*(torch.randn(200, *shape, requires_grad=True) for shape in shapes))
    inputs = gaussians.means, gaussians.quats, gaussians.colours, gaussians.colour_rest, gaussians.materials
    ours, plain, upstream = (
        Features.apply(*inputs, CAMERA),
        features_plainly(gaussians, CAMERA, None),
        torch.randn(200, 13),
    )
    gradients = (torch.autograd.grad(each, inputs, upstream, materialize_grads=True) for each in (ours, plain))
    for value, expected in [(ours, plain), *zip(*gradients, strict=True)]:
        assert torch.allclose(value, expected, atol=1e-4, rtol=1e-4)
