import re
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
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


@pytest.fixture
def machine(tmp_path, monkeypatch, capsys):
    """Sets up a card, its driver and a PATH of stand-in programs, under a torch built with CUDA 13.0."""

    def set_up(capability, driver, nvcc="13.0", compiler=True):
        programs = {
            "nvidia-smi": f'case $1 in *compute_cap) echo {capability};; *) echo "NVIDIA A, {driver}.1.2";; esac',
            "nvcc": nvcc and f"echo 'Cuda compilation tools, release {nvcc}, V{nvcc}.1'",
            "c++": compiler and "true",
        }
        (tmp_path / "bin").mkdir()
        for name, script in programs.items():
            if script:
                (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
                (tmp_path / "bin" / name).chmod(0o755)
        for name, folder in (("PATH", "bin"), ("CUDA_HOME", ""), ("TORCH_EXTENSIONS_DIR", "built")):
            monkeypatch.setenv(name, str(tmp_path / folder))
        monkeypatch.delenv("CXX", raising=False)
        answers = {
            "is_available": driver >= 580,
            "get_arch_list": ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"],
            "get_device_capability": tuple(map(int, capability.split("."))),
            "get_device_name": "NVIDIA A",
            "get_device_properties": SimpleNamespace(name="NVIDIA A", total_memory=2**33),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, Mock(return_value=answer))
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr("geoid_core.splat.gsplat_build.is_prebuilt", lambda: False)

    main(["doctor"])  # what it imports must not take the pretence for true
    capsys.readouterr()
    return set_up


@pytest.mark.parametrize(
    ("capability", "driver", "answer", "said"),
    [
        ("8.9", 580, "yes", "NVIDIA A, 8 GB"),
        ("8.6", 550, "no", r"version 550, too old .* needs 580\. Run: pip install torch==\S+cu126"),
        ("8.6", 470, "no", r"Update NVIDIA's driver to 525 or later, then run: .*cu126"),
        ("12.0", 570, "no", r"Update NVIDIA's driver to 580 or later, then run: .*cu130"),
        ("6.1", 580, "no", r"not built for the NVIDIA A .* Run: pip install torch==\S+cu126"),
        ("3.7", 470, "no", "No build of torch"),
    ],
)
def test_the_gpus_line_is_true_and_has_the_fix(machine, capsys, capability, driver, answer, said):
    machine(capability, driver)
    found = findings(capsys)["GPU"]
    assert found[0] == answer and re.search(said, found[1]), found


@pytest.mark.parametrize(
    ("tools", "answer", "said"),
    [
        ({}, "yes", "will be built at its first use"),
        ({"nvcc": None}, "no", "apt-get install cuda-toolkit-13-0"),
        ({"nvcc": "11.5"}, "no", "is CUDA 11.5, but torch was built with 13.0"),
        ({"compiler": False}, "no", "apt-get install g++"),
    ],
)
def test_the_toolkits_line_is_true_and_has_the_fix(machine, capsys, tools, answer, said):
    machine("8.6", 580, **tools)
    found = findings(capsys)["CUDA toolkit"]
    assert found[0] == answer and said in found[1], found
