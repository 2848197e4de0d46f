"""How every command fails: one line with the cause, and an exit status that is not zero."""

import errno
import os
import shlex
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from geoid_core.errors import GeoidError, NotProcessed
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
    """In one line, with the core's advice spelled as flags."""
    if isinstance(error, NotProcessed):
        return f"{error} Run: {shlex.join(['ns-process-data', 'geoid', '--data', str(error.capture)])}"
    if isinstance(error, GeoidError) and error.try_with:
        return f"{error.cause} Try {shlex.join(as_flags(error.try_with))}."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT) and error.filename:
        return f"The disk is full, so {error.filename} could not be written. Make room, and run the command again."
    cause = " ".join(str(error).splitlines())
    if isinstance(error, GeoidError | OSError):
        return cause
    return f"{type(error).__name__}: {cause} (set GEOID_DEBUG=1 for the traceback)"


def as_flags(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}"] + ([] if value is True else [str(value)])
    return words
