"""A folder's list of the files that were rendered into it, so that they are never taken for the user's own."""

import json
from collections.abc import Iterable
from pathlib import Path

from geoid_core.errors import GeoidError, WouldOverwrite
from geoid_core.runtime.files import atomic

MARKER = ".geoid-render"


def renders_in(folder: Path) -> set[str]:
    """File names."""
    marker = folder / MARKER
    names = set(json.loads(marker.read_bytes())) if marker.exists() else set()
    return {path.name for path in folder.glob("*") if path.name in names}


def claim_names(folder: Path, names: Iterable[str], *, overwrite: bool) -> list[Path]:
    """Records the files that are about to be rendered. Returns those of an earlier render that they would leave stale.

    Renders are named like the photos, so a wrong folder would otherwise cost the user photos or maps.
    """
    names, earlier = set(names), renders_in(folder)
    existing = sorted(name for name in names if (folder / name).exists())
    if theirs := [name for name in existing if name not in earlier]:
        raise GeoidError(f"{folder / theirs[0]} exists and is not a render. Choose another folder.")
    if existing and not overwrite:
        raise WouldOverwrite(f"{folder / existing[0]} is from an earlier render.")
    with atomic(folder / MARKER) as partial:
        partial.write_text(json.dumps(sorted(earlier | names)))
    replaced_kinds = {Path(name).suffix for name in existing}
    return [folder / name for name in earlier - names if Path(name).suffix in replaced_kinds]
