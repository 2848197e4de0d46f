"""Results kept on disk under a hash of all that they depend on.

This is what lets an interrupted run go on, and what keeps memory from growing with the number of views.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from geoid_core.runtime.files import atomic
from geoid_core.runtime.per_view import PerView
from geoid_core.runtime.progress import track

T = TypeVar("T")
Arrays = dict[str, Tensor]

REVISION = 3
"""Raise it when a stage computes something else from the same inputs. For a costly stage, change its key instead."""
COSTLY = "costly-"
"""Starts the names of the stages that outlive a run with other settings: small results of hours of work."""


def fingerprint(key: object) -> str:
    """A hash of nested tuples, lists and dataclasses of numbers, strings and arrays."""
    digest = hashlib.sha256()

    def feed(item: Any) -> None:
        if isinstance(item, np.ndarray | Tensor):
            digest.update(np.asarray(item).tobytes())
        elif isinstance(item, list | tuple):
            feed(len(item))
            for part in item:
                feed(part)
        elif hasattr(item, "__dataclass_fields__"):
            feed([getattr(item, name) for name in item.__dataclass_fields__])
        else:
            digest.update(f"{item!r};".encode(errors="backslashreplace"))

    feed((1, key))  # seeds come from this too, so it never changes
    return digest.hexdigest()[:24]


def weights_key(weights: str) -> object:
    """For a hub id or a folder, without reading gigabytes."""
    files = sorted(path for path in Path(weights).rglob("*") if path.is_file())
    return weights, [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def each_view(key: object, count: int) -> list[tuple[str, int]]:
    """Keys for a stage in which every view depends on the same inputs."""
    shared = fingerprint(key)
    return [(shared, view) for view in range(count)]


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._used: set[Path] = set()

    def path(self, stage: str, key: object) -> Path:
        revised = key if stage.startswith(COSTLY) else (REVISION, key)
        self._used.add(path := self.root / f"{stage}-{fingerprint(revised)}")
        return path

    def folder(self, stage: str, key: object, fill: Callable[[Path], object]) -> Path:
        path = self.path(stage, key)
        if not path.exists():
            partial = path.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            fill(partial)
            partial.rename(path)
        return path

    def arrays(self, stage: str, key: object, compute: Callable[[], Arrays]) -> Arrays:
        path = self.path(stage, key)
        if not path.exists():
            _save(compute(), path)
        return _load(path)

    def per_view(
        self,
        description: str,
        keys: Sequence[object],
        compute: Callable[[list[int]], Iterator[Arrays]],
        parse: Callable[[Arrays], T],
        stage: str | None = None,
    ) -> PerView[T]:
        """`compute` is given the views that are not stored yet, and yields theirs in that order."""
        paths = [self.path(stage or description.lower().replace(" ", "-"), key) for key in keys]
        if missing := [view for view, path in enumerate(paths) if not path.exists()]:
            for arrays, view in zip(track(compute(missing), description, len(missing)), missing, strict=True):
                _save(arrays, paths[view])
        return PerView(len(paths), lambda view: parse(_load(paths[view])), fingerprint([path.name for path in paths]))

    @contextmanager
    def spilled(self, views: Iterable[Arrays]) -> Iterator[PerView[Arrays]]:
        """On disk until the block ends: for what is needed many times, too costly to redo and too large to hold.

        The files are mapped, so reading one costs no copy, and only memory that the system can take back.
        """
        with TemporaryDirectory(dir=self.root) as folder:
            files: list[dict[str, Path]] = []
            for view, arrays in enumerate(views):
                files.append({name: Path(folder, f"{name}-{view}.npy") for name in arrays})
                for name, file in files[-1].items():
                    # Written by Python, because NumPy's own error does not say that the disk is full.
                    np.save(content := BytesIO(), arrays[name].contiguous().numpy())
                    file.write_bytes(content.getbuffer())

            def mapped(view: int) -> Arrays:
                return {name: torch.from_numpy(np.load(file, mmap_mode="c")) for name, file in files[view].items()}

            yield PerView(len(files), mapped)

    def drop_unused(self) -> None:
        for path in set(self.root.iterdir()) - self._used - set(self.root.glob(f"{COSTLY}*")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _save(arrays: Arrays, path: Path) -> None:
    with atomic(path) as partial:
        partial.write_bytes(save({name: array.cpu().contiguous() for name, array in arrays.items()}))


def _load(path: Path) -> Arrays:
    return load(path.read_bytes())
