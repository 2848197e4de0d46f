from types import SimpleNamespace

import torch

from geoid_core.predictors import marigold, rgbx
from geoid_ns.cli import main


def findings(capsys):
    main(["doctor"])
    return {line[4:22].strip(): (line[:4].strip(), line[22:]) for line in capsys.readouterr().out.splitlines()[1:]}


def test_downloaded_weights_are_told_from_a_download_that_broke_off(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    for hub_id, name in [(marigold.HUB_ID, "diffusion_pytorch_model.safetensors"), (rgbx.HUB_ID, "config.json")]:
        (unet := tmp_path / f"models--{hub_id.replace('/', '--')}/snapshots/0abc/unet").mkdir(parents=True)
        (unet / name).touch()
    found = findings(capsys)
    assert [found[name][0] for name in ("Marigold", "RGB↔X", "lite", "ns-process-data")] == ["yes", "no", "yes", "yes"]
    assert f"hf download {rgbx.HUB_ID}" in found["RGB↔X"][1]


def test_a_gpu_without_the_toolkit_gets_the_fix(monkeypatch, capsys):
    monkeypatch.setattr("geoid_core.devices.own_device", lambda: torch.device("cuda"))
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda _: SimpleNamespace(name="A", total_memory=2**33))
    monkeypatch.setattr("geoid_core.splat.rasterise._gsplat_is_prebuilt", lambda: False)
    monkeypatch.setenv("PATH", "")
    found = findings(capsys)
    assert found["GPU"][1].startswith("A, 8 GB")
    assert found["CUDA toolkit"][0] == "no" and "nvcc" in found["CUDA toolkit"][1]
