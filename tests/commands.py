"""The installed commands, run as a user runs them."""

import subprocess
import sys
from pathlib import Path


def command(name, *arguments):
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def call(name, *arguments, cwd=None, check=True):
    result = subprocess.run(
        command(name, *arguments), cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert not check or result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result


def ns_train(cwd, *arguments, check=True):
    return call(
        "ns-train", "geoid-splat", "--viewer.quit-on-train-completion", "True", *arguments, cwd=cwd, check=check
    )
