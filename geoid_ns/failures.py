"""How every command fails: one line with the cause, and an exit status that is not zero."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from geoid_core.errors import GeoidError, WouldOverwrite
from geoid_core.runtime.progress import printable


@contextmanager
def one_line_failures() -> Iterator[None]:
    """Leaves through SystemExit, because ns-process-data swallows RuntimeError and ValueError and exits with 0."""
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(130) from None
    except Exception as error:
        if os.environ.get("GEOID_DEBUG"):
            raise SystemExit(traceback.format_exc()) from error
        raise SystemExit(f"Error: {printable(cause_of(error))}") from error


def cause_of(error: Exception) -> str:
    """In one line."""
    cause = " ".join(str(error).splitlines())
    if isinstance(error, WouldOverwrite):
        return f"{cause} Write somewhere else, or add --overwrite."
    if isinstance(error, GeoidError | OSError):
        return cause
    return f"{type(error).__name__}: {cause} (set GEOID_DEBUG=1 for the traceback)"
