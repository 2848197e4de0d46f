"""However a run is broken off or shared out, it ends in the same files."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from geoid_core.dataset.reader import read_dataset
from geoid_core.errors import GeoidError
from geoid_core.pipeline import process
from geoid_core.processing.predictors import sampling
from tests.core.test_pipeline import LITE, contents

pytestmark = pytest.mark.slow

# What a user's script would do, with a line for each view that this process samples.
SCRIPT = f"""
import os, sys
from pathlib import Path
from geoid_core.processing.predictors import sampling
from geoid_core.pipeline import process
from geoid_core.settings import Settings

def counted(*arguments, real=sampling.sample_maps):
    os.write(1, f"sampled by {{os.environ.get('RANK')}}\\n".encode())
    return real(*arguments)

sampling.sample_maps = counted
exec(sys.argv[2])
process(Path(sys.argv[1]), settings={LITE!r})
"""


def script(capture, first=""):
    return [sys.executable, "-c", SCRIPT, str(capture), first]


def torchrun(arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    # Sums come out the same only on the same number of threads.
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": str(torch.get_num_threads())}
    command = [*launcher, "--nproc-per-node=2", "--no-python", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def expected(_capture, tmp_path_factory):
    return contents(process(_capture, tmp_path_factory.mktemp("whole"), LITE).output)


@pytest.fixture
def samples(monkeypatch):
    """One entry for each view sampled. `samples.errors` says which calls fail."""

    class Calls(list):
        errors = None

    def counted(*arguments, real=sampling.sample_maps):
        calls.append(None)
        if len(calls) in calls.errors:
            raise calls.errors[len(calls)]
        return real(*arguments)

    calls = Calls()
    calls.errors = {}
    monkeypatch.setattr(sampling, "sample_maps", counted)
    return calls


def assert_unfinished(capture):
    with pytest.raises(GeoidError, match="did not finish"):
        read_dataset(capture / "geoid")


def test_ctrl_c_and_a_full_gpu_lose_only_views_in_hand_and_changes_redo_only_what_follows(
    capture, expected, samples, monkeypatch
):
    monkeypatch.setattr("geoid_core.runtime.workers.MOST_THREADS", 2)  # so three views are in hand at most
    samples.errors = {3: torch.OutOfMemoryError, 12: KeyboardInterrupt}
    with pytest.raises(GeoidError, match="resolution=72"):
        process(capture, settings=LITE)
    with pytest.raises(KeyboardInterrupt):
        process(capture, settings=LITE)
    assert_unfinished(capture)
    assert contents(process(capture, settings=LITE).output) == expected
    assert len(samples) <= 2 * 8 + 2 * 3

    samples.clear()
    process(capture, settings=replace(LITE, predictor="maps", maps=str(capture / "maps"), consistency="none"))
    assert contents(process(capture, settings=LITE).output) == expected
    Image.open(capture / "images/03.png").point(lambda value: value * 0.9).save(capture / "images/03.png")
    process(capture, settings=replace(LITE, consistency="none"))
    assert len(samples) == 1


def test_kill_9_in_colmap_and_in_sampling(capture, expected):
    for sign in ("colmap-*/pairs.txt", "costly-samples-*"):
        with subprocess.Popen(script(capture), stdout=subprocess.DEVNULL) as run:
            while run.poll() is None and not any(capture.glob(f"geoid/.geoid/cache/{sign}")):
                time.sleep(0.01)
            run.kill()
        assert run.returncode == -9
        assert_unfinished(capture)
    assert contents(process(capture, settings=LITE).output) == expected
    assert not any(capture.rglob("*partial*"))


def test_a_full_disk(capture, expected, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(GeoidError, match=r"The disk that holds .* is full"):
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
        process(capture, settings=LITE)
    # From the first sample on, larger files than a sample fail half way.
    limited = (
        "from resource import setrlimit, RLIMIT_FSIZE\n"
        "sampling.sample_maps = lambda *arguments: setrlimit(RLIMIT_FSIZE, (100_000,) * 2) or counted(*arguments)"
    )
    assert b"File too large" in subprocess.run(script(capture, limited), capture_output=True).stderr
    assert_unfinished(capture)
    assert contents(process(capture, settings=LITE).output) == expected


def test_two_processes_share_the_views_and_give_the_same_maps(capture, expected):
    result = torchrun(script(capture))
    assert result.returncode == 0, result.stderr
    assert [result.stdout.count(f"sampled by {rank}") for rank in (0, 1)] == [8, 8]
    assert contents(capture / "geoid") == expected


def test_a_failure_on_another_process_is_told_by_the_first(capture):
    spoil = "if os.environ['RANK'] == '1': sampling.sample_maps = lambda *arguments: counted(*arguments) / 0"
    result = torchrun(script(capture, spoil))
    assert result.returncode and "gave values that are not numbers" in result.stderr
    assert_unfinished(capture)
