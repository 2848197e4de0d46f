import pytest
import torch

from geoid_core.errors import GeoidError
from geoid_core.pipeline import process
from geoid_core.processing.consensus.guidance import ThroughTheNetwork, consensus_loss
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.predictors import marigold, sampling
from geoid_core.processing.predictors.marigold import Marigold
from geoid_core.settings import Settings
from training.tiny_marigold import TARGETS, tiny_pipeline

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize("steps", [1, 4, 7])
def test_unguided_output_is_the_stock_pipelines(steps):
    pipeline, photo = tiny_pipeline(), torch.rand(3, 75, 110)
    stock = pipeline(
        photo[None],
        steps,
        latents=sampling.initial_noise((1, 8, 6, 8), 3),
        match_input_resolution=False,
        output_type="pt",
    ).prediction
    predictor = Marigold(pipeline, torch.device("cpu"), steps, None, 2.2)
    ours = predictor.from_dataset(sampling.sample_maps(predictor, photo, 3))
    assert ours.shape == (5, 43, 64)
    assert torch.allclose(ours, torch.cat([stock[0], stock[1, :2]]), atol=1e-4)


def test_material_channels_lose_their_gamma():
    maps = Marigold(tiny_pipeline(), DEVICE, None, None, 2.2).to_dataset(torch.full((5, 1, 1), 0.73))
    assert maps.flatten().tolist() == pytest.approx([0.736] * 3 + [0.5] * 2, abs=2e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_guidance_lowers_its_loss_and_leaves_the_weights(dtype):
    pipeline, photo = tiny_pipeline(), torch.rand(3, 48, 64)
    for part in (pipeline.unet, pipeline.vae):
        part.to(dtype)
    predictor = Marigold(pipeline, DEVICE, 10, None, 2.2)
    weights = [parameter.clone() for parameter in pipeline.unet.parameters()]
    targets = Targets(sampling.sample_maps(predictor, photo, 1), (torch.rand(1, 48, 64) < 0.5).float())
    plain, guided = (sampling.sample_maps(predictor, photo, 2, g) for g in (None, ThroughTheNetwork(targets)))
    before, after = (consensus_loss(predictor, predictor.from_dataset(m), targets) for m in (plain, guided))
    assert guided.isfinite().all()
    assert after < 0.8 * before
    assert all(map(torch.equal, weights, pipeline.unet.parameters()))


def test_another_marigold_is_refused():
    lighting = TARGETS | {"target_names": ["albedo", "shading", "residual"]}
    with pytest.raises(GeoidError, match="not Marigold IID Appearance"):
        Marigold(tiny_pipeline(lighting), DEVICE, None, None, 2.2)


@pytest.mark.slow
def test_the_default_settings_run_from_a_folder_of_weights(capture, tmp_path):
    tiny_pipeline().save_pretrained(tmp_path / "weights")
    summary = process(capture, settings=Settings(weights=str(tmp_path / "weights"), geometry="colmap"))
    assert summary.after["albedo"].mad < 0.7 * summary.before["albedo"].mad
    assert str(tmp_path) not in (summary.output / "transforms.json").read_text()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("variant", [None, "fp16"])
def test_a_folder_with_one_kind_of_files_loads_in_either_precision(tmp_path, variant, dtype):
    tiny_pipeline().save_pretrained(tmp_path, variant=variant)
    assert marigold.load_pipeline(str(tmp_path), dtype).unet.dtype == dtype


@pytest.mark.parametrize(("dtype", "variant"), [(torch.float16, "fp16"), (torch.float32, None)])
def test_a_gpu_downloads_the_half_size_files(monkeypatch, dtype, variant):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("diffusers.MarigoldIntrinsicsPipeline.from_pretrained", lambda _, **options: options)
    assert marigold.load_pipeline(marigold.HUB_ID, dtype)["variant"] == variant
