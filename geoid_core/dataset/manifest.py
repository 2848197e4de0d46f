"""The files that Geo-ID wrote into a dataset, with their content, so that the user's changes can be told."""

import json
from collections.abc import Iterable
from pathlib import Path

from geoid_core.errors import GeoidError
from geoid_core.io.photos import file_digest
from geoid_core.runtime.files import atomic
from geoid_core.runtime.progress import listed

STATE = ".geoid"
"""Marks a folder as ours. It holds the lock, the cache and the manifest."""

Digests = dict[str, list[str]]
"""For each file, the contents that we may have left in it: two while it is being replaced, none if it is not known."""


class Manifest:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / STATE / "files.json"
        stored = json.loads(self.path.read_bytes()) if self.path.exists() else {}
        refuse_outside(folder, stored)
        self.has_only_dates = isinstance(stored, list)
        """Then a retouched file that was moved into place passes for our own."""
        self.digests: Digests = stored if isinstance(stored, dict) else self._from_names(stored)

    def changed(self) -> list[str]:
        present = {name: digests for name, digests in self.digests.items() if (self.folder / name).is_file()}
        return sorted(name for name, digests in present.items() if file_digest(self.folder / name) not in digests)

    def record(self, digests: Digests) -> None:
        with atomic(self.path) as partial:
            partial.write_text(json.dumps(digests, sort_keys=True))

    def _from_names(self, names: list[str]) -> Digests:
        """Release 0.1.0 listed only names. It wrote the list last, so a file that is no newer is as it left it."""
        listed_at = self.path.stat().st_mtime_ns
        files = {name: self.folder / name for name in names}
        return {
            name: [file_digest(file)] if file.is_file() and file.stat().st_mtime_ns <= listed_at else []
            for name, file in files.items()
        }


def refuse_outside(folder: Path, names: Iterable[str]) -> None:
    if outside := [name for name in names if not (folder / name).resolve().is_relative_to(folder.resolve())]:
        raise GeoidError(f"These would lead outside {folder}: {listed(outside)}. Choose another output folder.")
