"""A folder's list of the files that were rendered into it, so that they are never taken for the user's own."""

import json
from collections.abc import Iterable
from pathlib import Path

from geoid_core.errors import GeoidError, WouldOverwrite
from geoid_core.io.photos import file_digest
from geoid_core.runtime.files import atomic

MARKER = ".geoid-render"


def renders_in(folder: Path) -> set[str]:
    """The names of the files that are still as they were rendered."""
    digests = _recorded(folder)
    listed = (path for path in folder.glob("*") if path.name in digests and path.is_file())
    return {path.name for path in listed if digests[path.name] in (None, file_digest(path))}


def make_room(folder: Path, names: Iterable[str], *, overwrite: bool) -> list[Path]:
    """Refuses names that are taken. Returns the files of an earlier render that the new one would leave stale.

    Renders are named like the photos, so a wrong folder would otherwise cost the user photos or maps.
    """
    names, earlier = set(names), renders_in(folder)
    existing = sorted(name for name in names if (folder / name).exists())
    if theirs := [name for name in existing if name not in earlier]:
        raise GeoidError(f"{folder / theirs[0]} exists and is not a render. Choose another folder.")
    if existing and not overwrite:
        raise WouldOverwrite(f"{folder / existing[0]} is from an earlier render.")
    replaced_kinds = {Path(name).suffix for name in names} if overwrite else set()
    return [folder / name for name in earlier - names if Path(name).suffix in replaced_kinds]


def record_render(file: Path) -> None:
    digests = _recorded(file.parent) | {file.name: file_digest(file)}
    with atomic(file.parent / MARKER) as partial:
        partial.write_text(json.dumps(digests))


def _recorded(folder: Path) -> dict[str, str | None]:
    """Each render's digest. Release 0.1.0 listed only names."""
    marker = folder / MARKER
    stored = json.loads(marker.read_bytes()) if marker.exists() else {}
    return stored if isinstance(stored, dict) else dict.fromkeys(stored)
