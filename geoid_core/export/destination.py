"""Where an export may be written."""

from pathlib import Path

from geoid_core.errors import GeoidError, WouldOverwrite
from geoid_core.runtime.files import AnyPath


def check_destination(path: AnyPath, *suffixes: str, overwrite: bool) -> Path:
    file = Path(path)
    if file.suffix.lower() not in suffixes:
        raise GeoidError(f"The file's name must end in {' or '.join(suffixes)}, and {file.name} does not.")
    if file.exists() and not overwrite:
        raise WouldOverwrite(f"{file} exists.")
    return file
