"""Where an export may be written."""

from pathlib import Path

from geoid_core.errors import GeoidError, WouldOverwrite
from geoid_core.runtime.files import AnyPath


def check_destination(path: AnyPath, suffix: str, *, overwrite: bool) -> Path:
    file = Path(path)
    if file.suffix.lower() != suffix:
        raise GeoidError(f"The file's name must end in {suffix}, and {file.name} does not.")
    if file.exists() and not overwrite:
        raise WouldOverwrite(f"{file} exists.")
    return file
