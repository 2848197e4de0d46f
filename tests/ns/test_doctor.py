from types import SimpleNamespace

import torch

from geoid_core.processing.predictors import marigold, rgbx
from geoid_ns.cli import main


def findings(capsys):
    main(["doctor"])
    return {line[4:22].strip(): (line[:4].strip(), line[22:]) for line in capsys.readouterr().out.splitlines()[1:]}


def test_downloaded_weights_are_told_from_a_download_that_broke_off(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    for hub_id, parts in [(marigold.HUB_ID, ["unet", "vae", "text_encoder"]), (rgbx.HUB_ID, ["unet"])]:
        for part in parts:
            (folder := tmp_path / f"models--{hub_id.replace('/', '--')}/snapshots/0abc/{part}").mkdir(parents=True)
            (folder / "model.safetensors").touch()
    found = findings(capsys)
    assert [found[name][0] for name in ("Marigold", "RGB↔X", "lite", "ns-process-data")] == ["yes", "no", "yes", "yes"]
    assert f"hf download {rgbx.HUB_ID}" in found["RGB↔X"][1]


def test_a_gpu_without_the_toolkit_gets_the_fix(monkeypatch, capsys):
    monkeypatch.setattr("geoid_core.runtime.devices.own_device", lambda: torch.device("cuda"))
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda _: SimpleNamespace(name="A", total_memory=2**33))
    monkeypatch.setattr("geoid_core.splat.rasterise._gsplat_is_prebuilt", lambda: False)
    monkeypatch.setenv("PATH", "")
    found = findings(capsys)
    assert found["GPU"][1].startswith("A, 8 GB")
    assert found["CUDA toolkit"][0] == "no" and "nvcc" in found["CUDA toolkit"][1]
