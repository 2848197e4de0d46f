"""Our part of the build, round a stand-in for gsplat's."""

import os
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

from geoid_core.errors import GeoidError
from geoid_core.splat import gsplat_build


@pytest.fixture
def build(tmp_path, monkeypatch):
    def build_with(code, free_gigabytes=32):
        (tmp_path / "stand_in.py").write_text(code)
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=free_gigabytes * 2**30))
        gsplat_build.prepare_back_end(torch.device("cuda"))
        return sys.modules.pop("stand_in")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(gsplat_build, "BACK_END", "stand_in")
    monkeypatch.setattr(gsplat_build, "toolchain_problem", lambda _: None)
    monkeypatch.setattr(gsplat_build, "is_prebuilt", lambda: False)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("MAX_JOBS", raising=False)
    return build_with


@pytest.mark.parametrize(("free_gigabytes", "jobs"), [(8, "2"), (2, "1")])
def test_jobs_fit_the_memory_and_find_ninja_with_no_environment_active(build, capsys, free_gigabytes, jobs):
    seen = build("import os; environment = dict(os.environ)", free_gigabytes).environment
    assert seen["MAX_JOBS"] == jobs and shutil.which("ninja", path=seen["PATH"])
    assert f"with {jobs} jobs. That takes about" in capsys.readouterr().out
    assert os.environ["PATH"] == "" and "MAX_JOBS" not in os.environ


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("[1/25] nvcc -c a.cu\nhost_config.h:143: #error -- unsupported GNU version!\nninja: stopped", "GNU version!"),
        ("[1/25] nvcc -c a.cu\nKilled\nninja: stopped", "ran out of memory"),
    ],
)
def test_a_failure_is_one_line_and_a_log(build, tmp_path, log, cause):
    with pytest.raises(GeoidError, match=cause) as failure:
        build(f"raise RuntimeError({log!r})")
    assert "\n" not in str(failure.value) and (tmp_path / "gsplat_cuda.log").read_text() == log
