"""The output folder: whose it is, who is writing it, and how a finished dataset enters it."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from geoid_core.dataset.manifest import STATE, Manifest, refuse_outside
from geoid_core.errors import GeoidError, WouldOverwrite
from geoid_core.io.photos import file_digest
from geoid_core.maths.materials import CHANNELS
from geoid_core.runtime.files import atomic
from geoid_core.runtime.progress import listed, warn

INDEX = "transforms.json"
REPLACED = "replaced"
RETOUCHABLE = (*CHANNELS, "masks")
"""Folders of pictures that depend on their photo alone, so that a user's version stays right under new settings."""


def is_ours(folder: Path) -> bool:
    return (folder / STATE).is_dir()


@contextmanager
def claim(folder: Path) -> Iterator[Path]:
    """Hold the folder against other runs, and yield the place for the cache."""
    taken = folder.is_file() or any(path.name not in (".DS_Store", "Thumbs.db") for path in folder.glob("*"))
    if taken and not is_ours(folder):
        raise GeoidError(f"{folder} exists and was not made by Geo-ID. Choose another output folder.")
    state, was_there = folder / STATE, folder.exists()
    if link := next((path for path in (state, *state.rglob("*")) if path.is_symlink()), None):
        raise GeoidError(f"{link} is a link, which could lead outside the output folder. Remove it.")
    (state / "cache").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(state / "lock").acquire(blocking=False)
    except Timeout:
        raise GeoidError(f"Another run is writing {folder}. Wait for it, or choose another output folder.") from None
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
        raise GeoidError(f"{folder} holds the dataset of {earlier}. Choose another output folder for this one.")
    with atomic(record) as partial:
        partial.write_bytes(_source_name(data))


def _source_name(data: Path) -> bytes:
    return os.fsencode(data.name if data.is_file() and data.name != INDEX else "its folder")


def refuse_inputs_inside(folder: Path, inputs: Iterable[Path]) -> None:
    root = folder.resolve()
    for path in map(Path.resolve, inputs):
        if path.is_relative_to(root) and not path.is_relative_to(root / STATE):
            raise GeoidError(f"The input {path} is inside the output folder. Choose another output folder.")


def refuse_hand_edits(folder: Path) -> None:
    """Before any slow work. Retouched maps and masks are no obstacle: `publish` keeps them."""
    manifest = Manifest(folder)
    if changed := [name for name in manifest.changed() if not _is_retouch(name, manifest)]:
        raise _would_revert(folder, changed)


def publish(staged: Path, folder: Path, *, overwrite: bool = False) -> list[str]:
    """Move a finished dataset into place. Of what is there, only files as we wrote them are replaced or removed.

    Returns the retouched maps and masks that were kept. With `overwrite`, those and other changed files go too.
    """
    files = (path for path in staged.rglob("[!.]*") if path.is_file())
    new = {path.relative_to(staged).as_posix(): file_digest(path) for path in files}
    refuse_outside(folder, new)
    manifest = Manifest(folder)
    old = manifest.digests
    if theirs := [name for name in new.keys() - old.keys() if (folder / name).exists()]:
        raise GeoidError(f"{folder} has files that Geo-ID did not write: {listed(theirs)}. Move them away.")
    kept = [] if overwrite else manifest.changed()
    if reverted := [name for name in kept if not (_is_retouch(name, manifest) and _same_photo(name, manifest, new))]:
        raise _would_revert(folder, reverted)

    if manifest.has_only_dates and not overwrite:
        _keep_copies(folder, [name for name, digests in old.items() if new.get(name) not in digests])

    # The index goes first and comes back last, so a mix of two runs never passes for a dataset.
    manifest.record(old | {name: [*old.get(name, []), digest] for name, digest in new.items()})
    (folder / INDEX).unlink(missing_ok=True)
    for name in old.keys() - new.keys() - set(kept):
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            (folder / name).parent.rmdir()
    # Once it starts to empty, no later run may take it for finished work.
    staged = staged.rename(staged.with_name(f"publishing-{uuid4().hex}"))
    for name in [*sorted(new.keys() - {INDEX, *kept}), INDEX]:
        (folder / name).parent.mkdir(exist_ok=True)
        (staged / name).replace(folder / name)
    manifest.record({name: old[name] for name in kept} | {name: [digest] for name, digest in new.items()})
    shutil.rmtree(staged)
    return kept


def _keep_copies(folder: Path, names: list[str]) -> None:
    editable = [name for name in names if name.split("/")[0] in (*RETOUCHABLE, INDEX) and (folder / name).is_file()]
    for name in editable:
        (folder / REPLACED / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, folder / REPLACED / name)
    if editable:
        warn(f"In case you had changed them, the earlier maps and {INDEX} are kept in {folder / REPLACED}.")


def _is_retouch(name: str, manifest: Manifest) -> bool:
    return name.split("/")[0] in RETOUCHABLE and bool(manifest.digests[name])


def _same_photo(name: str, manifest: Manifest, new: dict[str, str]) -> bool:
    """Whether the photo that a map was retouched for is still the one of its name, if there is one."""
    photos = [f"images/{Path(name).stem}{suffix}" for suffix in (".jpg", ".png")]
    return all(new[photo] in manifest.digests.get(photo, []) for photo in photos if photo in new)


def _would_revert(folder: Path, names: list[str]) -> WouldOverwrite:
    return WouldOverwrite(f"Processing again would undo changes in {folder} to: {listed(names)}.")
