"""The output folder: whose it is, who is writing it, and how a finished dataset enters it."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from geoid_core.errors import GeoidError
from geoid_core.files import atomic
from geoid_core.progress import listed

STATE = ".geoid"
"""Marks a folder as ours. It holds the lock, the cache and the list of the files that we wrote."""
INDEX = "transforms.json"


def is_ours(folder: Path) -> bool:
    return (folder / STATE).is_dir()


@contextmanager
def claim(folder: Path) -> Iterator[Path]:
    """Hold the folder against other runs, and yield the place for the cache."""
    taken = folder.is_file() or any(path.name not in (".DS_Store", "Thumbs.db") for path in folder.glob("*"))
    if taken and not is_ours(folder):
        raise GeoidError(f"{folder} exists and was not made by Geo-ID. Choose another --output-dir.")
    state, was_there = folder / STATE, folder.exists()
    if link := next((path for path in (state, *state.rglob("*")) if path.is_symlink()), None):
        raise GeoidError(f"{link} is a link, which could lead outside the output folder. Remove it.")
    (state / "cache").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(state / "lock").acquire(blocking=False)
    except Timeout:
        raise GeoidError(f"Another run is writing {folder}. Wait for it, or choose another --output-dir.") from None
    try:
        with lock:
            yield state / "cache"
    finally:
        if not any((state / "cache").iterdir()) and not (state / "files.json").exists():
            shutil.rmtree(state)
            if not was_there:
                folder.rmdir()


def made_from(folder: Path, data: Path) -> bool:
    record = folder / STATE / "source"
    return record.exists() and record.read_bytes() == _source_name(data)


def refuse_another_source(folder: Path, data: Path) -> None:
    """Videos and JSON files in one folder share a default output. One must not replace another's dataset."""
    record = folder / STATE / "source"
    if (folder / INDEX).exists() and record.exists() and not made_from(folder, data):
        earlier = os.fsdecode(record.read_bytes())
        raise GeoidError(f"{folder} holds the dataset of {earlier}. Give an --output-dir for this one.")
    with atomic(record) as partial:
        partial.write_bytes(_source_name(data))


def _source_name(data: Path) -> bytes:
    return os.fsencode(data.name if data.is_file() and data.name != INDEX else "its folder")


def refuse_inputs_inside(folder: Path, inputs: Iterable[Path]) -> None:
    root = folder.resolve()
    for path in map(Path.resolve, inputs):
        if path.is_relative_to(root) and not path.is_relative_to(root / STATE):
            raise GeoidError(f"The input {path} is inside the output folder. Choose another --output-dir.")


def publish(staged: Path, folder: Path) -> None:
    """Move a finished dataset into place. Of what is there, only files that we wrote are replaced or removed."""
    manifest = folder / STATE / "files.json"
    old = set(json.loads(manifest.read_bytes())) if manifest.exists() else set()
    new = {path.relative_to(staged).as_posix() for path in staged.rglob("[!.]*") if path.is_file()}
    if outside := [name for name in old | new if not (folder / name).resolve().is_relative_to(folder.resolve())]:
        raise GeoidError(f"These would lead outside {folder}: {listed(outside)}. Choose another --output-dir.")
    if theirs := [name for name in new - old if (folder / name).exists()]:
        raise GeoidError(f"{folder} has files that Geo-ID did not write: {listed(theirs)}. Move them away.")

    def record(names: set[str]) -> None:
        with atomic(manifest) as partial:
            partial.write_text(json.dumps(sorted(names)))

    # The index goes first and comes back last, so a mix of two runs never passes for a dataset.
    record(old | new)
    (folder / INDEX).unlink(missing_ok=True)
    for name in old - new:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            (folder / name).parent.rmdir()
    # Once it starts to empty, no later run may take it for finished work.
    staged = staged.rename(staged.with_name(f"publishing-{uuid4().hex}"))
    for name in [*sorted(new - {INDEX}), INDEX]:
        (folder / name).parent.mkdir(exist_ok=True)
        (staged / name).replace(folder / name)
    record(new)
    shutil.rmtree(staged)
